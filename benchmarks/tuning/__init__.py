"""Simulated A/B problems, and the peer, for the tuner's benchmark."""
