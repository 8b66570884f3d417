"""The public functions: one for each command that does work, with its typed result."""
