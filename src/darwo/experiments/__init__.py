"""The AFA paper's Evaluator: lifts with intervals from what an A/B platform exports."""
