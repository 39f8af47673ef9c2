"""What another package needs to write an adapter. See docs/adapters.md."""

from .adapters.binding import binding, require, unbound
from .adapters.functional import Backend

__all__ = ["Backend", "binding", "require", "unbound"]
