"""The ranker, and the BentoML service around it."""
