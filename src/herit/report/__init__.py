"""Results as terminal tables and files."""
