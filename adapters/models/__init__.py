"""What every framework's tracer of whole models gives: one run as a list of operations, with its values."""
