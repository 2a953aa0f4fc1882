"""`python -m herit`."""

from herit.cli.main import program

program()
