"""Reading, checking and writing users' files."""
