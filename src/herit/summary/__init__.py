"""Tagging, and the estimators on summary statistics."""
