"""The ranker's two upstream inputs: slot weights and purchase probabilities."""
