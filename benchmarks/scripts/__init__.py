"""Whether the bug-report scripts of a run's major findings fail."""
