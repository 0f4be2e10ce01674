"""Clients compete for a scarce region while its replicas and database fail. docs/reliability.md describes it."""
