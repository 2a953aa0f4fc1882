"""The exact solvers of the restricted likelihood, on GRMs in memory."""
