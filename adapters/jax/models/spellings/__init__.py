"""Which stretches of a jax model are ops of the catalogue."""
