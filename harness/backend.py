"""What another package needs to write an adapter. See docs/adapters.md."""

from layerdiff.adapters.binding import binding, left_out, require, unbound
from layerdiff.adapters.drivers.functional import Backend

__all__ = ["Backend", "binding", "left_out", "require", "unbound"]
