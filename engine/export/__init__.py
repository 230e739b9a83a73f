"""Take a model or its curves out of the workbench. docs/export.md describes each format."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from engine.errors import UserError
from engine.runs import Run
from engine.runs.registry import find_model, find_weights


class _Format(NamedTuple):
    module: str  # has `write(model_file_or_run, out)` and `wrote(out)`
    of_weights: bool  # or else of a run's metrics
    package: str | None = None  # an optional one that it needs
    folder: bool = False


_FORMATS = {
    "model": _Format("shareable", of_weights=True),
    "ctranslate2": _Format("ctranslate", of_weights=True, package="ctranslate2", folder=True),
    "huggingface": _Format("huggingface", of_weights=True, folder=True),
    "csv": _Format("table", of_weights=False),
    "png": _Format("curves", of_weights=False),
}


def export(
    model: Run | str | Path,
    format: str,
    out: str | Path,
    runs_dir: str | Path | None = None,
    *,
    data: str | Path | None = None,
    langs: str | None = None,
    on_notice: Callable[[str], None] = lambda notice: None,
) -> Path:
    """Write `model`, `huggingface`, `ctranslate2`, `csv` or `png` to `out`, and return its path.

    An earlier export in the same format is replaced. Anything else at `out` is left alone.
    `data` is where the corpus is now, for a model of version 0.1, which has no word counts.
    `langs` picks the direction of a published model that knows several.
    """
    if format not in _FORMATS:
        raise UserError(f"There is no format {format!r}. Choose from {', '.join(_FORMATS)}.")
    module, of_weights, package, folder = _FORMATS[format]
    if package and find_spec(package) is None:
        raise UserError(f"The {format} format needs one more package: pip install {package}")
    name = model.path if isinstance(model, Run) else model
    source = find_weights(name, runs_dir) if of_weights else _run_with_metrics(name, runs_dir)
    writer = import_module(f"engine.export.{module}")
    path = Path(out).expanduser().resolve()
    try:
        if str(out) == "-" or Path(out).is_fifo() or Path(out).is_char_device():
            raise UserError("An export cannot go to a pipe or a terminal. Give --out a file name.")
        if path.is_dir() and not folder:
            raise UserError(f"{out} exists, and is a folder. Give --out the name of a file in it.")
        if path.exists():
            among_run_files = Run(path.parent).manifest_file.exists() and format == "model"
            empty = _is_empty(path, folder)
            if among_run_files or not (empty or writer.wrote(path)):
                raise UserError(
                    f"{out} exists, and is not an earlier {format} export. Give --out a new name."
                )
        content: object = source
        if isinstance(source, Path):
            content = _shareable(source, str(data) if data else None, langs, on_notice)
        path.parent.mkdir(parents=True, exist_ok=True)
        writer.write(content, path)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from error
    return path


def _shareable(
    weights: Path, data: str | None, langs: str | None, on_notice: Callable[[str], None]
) -> object:
    from engine.corpus.languages import base_language, split_languages
    from engine.export.rare_words import without_rare_words  # loads torch
    from engine.importers.directions import directed

    file = without_rare_words(weights, data, on_notice)
    if not langs:
        return file
    languages = split_languages(langs)
    metadata = directed(file.metadata, languages)
    if metadata.corpus.direction_differs(*map(base_language, languages)):
        raise UserError(f"This model does not translate {langs}. Leave out --langs.")
    return replace(file, metadata=metadata)


def _run_with_metrics(model: str | Path, runs_dir: str | Path | None) -> Run:
    run = find_model(model, runs_dir)
    if not isinstance(run, Run):
        raise UserError(f"{model} holds weights but no metrics. Name a run instead.")
    if not run.metrics_file.exists() or not run.metrics_file.stat().st_size:
        raise UserError(f"The run {run.name} has no steps yet. Let it train for a moment.")
    return run


def _is_empty(path: Path, folder: bool) -> bool:
    if folder:
        return path.is_dir() and not any(path.iterdir())
    return path.is_file() and not path.stat().st_size
