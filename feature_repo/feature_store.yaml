# The embedded stores. A feature_store.yaml in a darwo project takes the place of this file.
project: darwo
provider: local
registry: .darwo/registry.db
offline_store:
  type: duckdb
online_store:
  type: sqlite
  path: .darwo/online.db
entity_key_serialization_version: 3
