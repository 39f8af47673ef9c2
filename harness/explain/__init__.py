"""From failures to findings: diagnose the cause, shrink the case, and put it in words."""
