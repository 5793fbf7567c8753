"""The error that users are meant to see."""


class InputError(ValueError):
    """The input was refused. The message says where, what, and what to do."""
