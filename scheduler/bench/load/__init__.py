"""The load generator: one thread keeps a request in flight on each of its connections, and times the answers."""
