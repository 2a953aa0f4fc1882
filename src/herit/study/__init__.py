"""Studies of the estimators on simulated traits, and the demo."""
