"""A benchmark of `compare`: three torch models, their ports to flax and Keras, and faults planted in the ports."""
