"""Estimators that multiply by GRMs, from the genotypes, and never form one."""
