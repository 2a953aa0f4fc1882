"""`python -m herit`."""

from herit.cli.main import main

main()
