"""The version of what is stored on disk."""

from engine.errors import UserError

FORMAT = 1  # of run folders and of model files


def refuse_newer_format(version: int, what: object) -> None:
    if version > FORMAT:
        raise UserError(
            f"{what} is in a newer format ({version}; this attentui reads up to {FORMAT}). "
            "Upgrade attentui to open it."
        )
