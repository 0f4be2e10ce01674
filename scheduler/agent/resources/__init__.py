"""The out-of-band resource manager: it gives the containers of a Kubernetes node their CPUs and memory nodes."""
