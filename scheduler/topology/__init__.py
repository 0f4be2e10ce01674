"""NUMA hints, the policies that merge them, and sets of CPUs. The engine and the node agent share these. No I/O."""
