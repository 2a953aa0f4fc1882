"""Heritability models: their type, the catalogue, and the facts per SNP that they draw on."""
