"""Saved results as one HTML page."""
