"""SNP heritability from summary statistics or genotypes."""
