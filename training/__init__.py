"""From a log to a judged model: features, fit, calibration, evaluation, report."""
