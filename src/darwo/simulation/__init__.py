"""Simulated marketplaces and their impression logs."""
