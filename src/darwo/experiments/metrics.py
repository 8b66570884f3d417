"""The AFA paper's metrics of an A/B round."""

METRICS = ("scale", "ctr", "quality", "revenue")
REQUIRED_METRICS = METRICS[:2]
