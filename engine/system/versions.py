"""The version of what is stored on disk."""

from engine.errors import UserError

# Of run folders and model files. Format 2 only adds settings and fields, whose defaults are what
# format 1 meant, so that is read as it is.
FORMAT = 2


def refuse_newer_format(version: int, what: object) -> None:
    if version > FORMAT:
        raise UserError(
            f"{what} is in a newer format ({version}; this attentui reads up to {FORMAT}). "
            "Upgrade attentui to open it."
        )
