"""From an op's declaration to cases, and from a case to smaller ones."""
