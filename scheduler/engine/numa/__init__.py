"""Pins: the books of every NUMA node, which hosts could align a workload, and the exact CPUs on one that can.

A node's **room** has a **line** for each thing that is counted. A **width** is a number of nodes.
"""
