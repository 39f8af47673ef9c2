"""Why a run cannot be stored or read."""


class FolderError(Exception):
    """A run's folder cannot be used. The message says why, and what to do."""


class WriteError(FolderError):
    """The disk is full, or fails. What was stored before is unharmed."""


class NewerFormatError(ValueError):
    """The text is a run stored by a later release."""
