"""Whether the triggers that a run states hold on fresh cases."""
