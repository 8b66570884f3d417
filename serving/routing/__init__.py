"""Which model answers which unit, kept in step with MLflow."""
