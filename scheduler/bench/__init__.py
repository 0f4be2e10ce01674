"""Measures the scheduler."""
