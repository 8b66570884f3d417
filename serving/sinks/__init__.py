"""Where served impressions go, off the request path."""
