"""Decides where workloads run, and keeps the books of what it has promised."""

__version__ = "0.1.0"
