"""The HTTP API. Routes parse and translate; the managers do the work."""
