"""Whole commands, timed beside the programs that they replace. See docs/performance.md."""
