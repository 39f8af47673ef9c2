"""Changes to the original that may make it match the port, and so tell why the two differ."""
