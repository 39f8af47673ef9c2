"""Each op's forward pass and pullback. A large family is split into modules named `<family>_<part>`."""
