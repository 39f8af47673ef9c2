"""How many of the sample calls in torch's own test suite are held to the reference."""
