"""Run one case on one subject, with the further calls that its verdict needs."""
