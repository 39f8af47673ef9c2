"""`layerdiff.audit`: judge every layer of a model on its real inputs."""
