"""GRMs, and the estimators on genotypes."""
