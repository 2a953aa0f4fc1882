"""LD score regression, and LD scores as a reference for the other estimators."""
