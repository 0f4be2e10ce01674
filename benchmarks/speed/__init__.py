"""The speed table: the service beside its peers, and beside itself under harder conditions."""
