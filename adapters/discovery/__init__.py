"""Which adapters and bindings there are, and which of them can run here."""
