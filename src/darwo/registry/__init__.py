"""What lives in MLflow: stored models, their aliases, and studies."""
