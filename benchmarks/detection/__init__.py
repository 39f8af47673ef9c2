"""A benchmark of detection: kernels with one planted fault each, and sound kernels that differ in method."""
