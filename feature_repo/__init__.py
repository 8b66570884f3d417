"""The Feast definitions, and reading and writing the store."""

from darwo import frameworks

frameworks.prepare()
