"""Steering over 28 days of a moving market, beside frozen prices, retraining and two peers."""
