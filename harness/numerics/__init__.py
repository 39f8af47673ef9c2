"""Array types on which a formula runs unchanged: with rounding noise, with derivatives, in batches, on a GPU."""
