"""Each op's declaration. A large family is split into modules named `<family>_<part>`."""
