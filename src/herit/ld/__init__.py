"""Linkage disequilibrium: windows, r2, sums of r2, thinning and LDAK weights."""
