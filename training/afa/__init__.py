"""Tuning ad quality filters over A/B rounds."""
