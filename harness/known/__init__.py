"""Tell new findings from old ones, by the known-findings file or by an earlier run."""
