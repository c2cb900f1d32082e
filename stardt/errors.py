"""The errors that stardt raises."""


class StardtError(Exception):
    """The base of every error that stardt raises on purpose."""


class InputError(StardtError):
    """The cause is in what the user gave: a name, an option, a file or the data."""


class DatabaseError(StardtError):
    """The database failed a statement for a reason of its own."""
