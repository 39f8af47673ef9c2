"""Where layerdiff keeps what it can make again, and the files of a check's cases."""

VARIABLE = "LAYERDIFF_CACHE"  # another folder, or "off"
