"""What darwo.toml can say."""
