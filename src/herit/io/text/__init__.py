"""The parts of the text-table reader. `herit.io.table` is the way in."""
