"""The language in which an op declares its shapes, options and kinks."""
