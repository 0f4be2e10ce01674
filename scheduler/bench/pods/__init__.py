"""The pod lifecycle benchmark, which reads the configurations of k-bench."""
