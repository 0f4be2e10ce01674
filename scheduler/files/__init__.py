"""Reads users' files. Whatever cannot be read with certainty is an `InvalidError` that names the line."""
