"""`python -m layerdiff`."""

from .cli import main

main()
