"""The one error that front ends show without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""
