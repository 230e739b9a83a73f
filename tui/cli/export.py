"""`attentui export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tui.cli.common import RunsDir, say, warn
from tui.cli.models import MODEL_HELP


def export(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)],
    format: Annotated[
        str, Option(metavar="F", help="model, huggingface, ctranslate2, csv or png.")
    ],
    out: Annotated[Path, Option(metavar="PATH", help="The file or folder to write.")],
    data: Annotated[
        str | None, Option("--data", metavar="DATA", help="An older model's corpus, if it moved.")
    ] = None,
    langs: Annotated[
        str | None, Option(metavar="XX-YY", help="The direction, if the model knows several.")
    ] = None,
    runs_dir: RunsDir = None,
) -> None:
    """Write a model to share or serve, or a run's curves."""
    import engine.export

    path = engine.export.export(
        model, format, out, runs_dir, data=data, langs=langs, on_notice=warn
    )
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    say(f"Wrote {out} ({f'{size / 1e6:.1f} MB' if size >= 1e6 else f'{size / 1e3:.1f} kB'}).")
