"""The Feast definitions, and reading and writing the store."""
