"""Finds the release of a framework in which a case began, or ceased, to fail."""
