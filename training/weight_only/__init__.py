"""Fitting /weight, which picks a weight without seeing the candidates."""
