"""Show a case again: load it from its id, compare the targets' answers, and write a script."""
