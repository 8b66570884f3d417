"""What policies do, shown to people: all of them side by side, or one on one impression."""
