"""Matching the rows of a GWAS to the SNPs of a reference."""
