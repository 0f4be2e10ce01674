"""The gRPC contracts. `bin/generate-wire` makes the Python files here from the .proto files."""
