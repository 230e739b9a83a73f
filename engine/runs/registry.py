"""Make runs and find them: by name, by path, or among this user's live ones."""

import difflib
import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from engine.config.parsing import checked
from engine.config.presets import with_preset
from engine.config.schema import Settings
from engine.corpus.mixture import with_corpora_located
from engine.errors import UserError
from engine.importers.cache import canonical, converted, is_published
from engine.runs.folder import Run, saved_settings
from engine.runs.records import SWEEP_FILE, Manifest
from engine.runs.tensorboard import require_tensorboard
from engine.system.files import explaining_os_errors, write_json
from engine.system.paths import PRETRAINED, cache_folder, pretrained_folder, runs_folder
from engine.system.trust import read_code, remember_as_own
from engine.system.versions import FORMAT

LONGEST_NAME = 60


def create_run(
    settings: Mapping[str, Any],
    name: str | None = None,
    runs_dir: str | Path | None = None,
    sweep: str | None = None,
    stem: str | None = None,
) -> Run:
    """A new run folder, with no worker yet.

    Without a name it takes the next free `STEM-N`, whose stem is by default its architecture.
    """
    settings = located(settings, runs_dir)
    folder = runs_folder(runs_dir)
    if name is not None:
        check_name(name)
    stem = stem or _arch(settings)
    candidates = [name] if name else (f"{stem}-{number}" for number in itertools.count(1))
    versions = {package: metadata.version(package) for package in ("attentui", "torch")}
    manifest = Manifest(FORMAT, time.time(), settings, versions=versions, sweep=sweep)
    with making_folders(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for run in (Run(folder / candidate) for candidate in candidates):
            with suppress(FileExistsError), ExitStack() as undo:
                run.path.mkdir()
                undo.callback(shutil.rmtree, run.path)  # so that the name stays free
                if settings.get("parts"):
                    run.code_file.write_text(read_code(settings["parts"]), "utf-8")
                write_json(run.manifest_file, manifest)
                undo.pop_all()
                return run
    raise UserError(f"The name {name} is taken in {folder}. Choose another, or resume that run.")


def making_folders(folder: Path) -> AbstractContextManager[None]:
    remedy = "Choose a folder with --runs-dir."
    return explaining_os_errors(f"Cannot make a run in {folder}", remedy)


def _arch(settings: Settings) -> str:
    if settings.get("init") and (parent := saved_settings(find_weights(settings["init"]))):
        settings = settings | {"arch": "fg" if parent["model"]["arch"] == "fg" else "preln"}
    return str(with_preset(settings).get("arch", "preln"))


def located(settings: Mapping[str, Any], runs_dir: str | Path | None = None) -> Settings:
    """Checked settings whose corpus and starting model exist, and are named from any folder."""
    found = with_corpora_located(checked({"data": "demo", **settings}))
    if found.get("tensorboard"):
        require_tensorboard()
    if found.get("parts"):
        found["parts"] = str(_expanded(found["parts"]).resolve())
        remember_as_own(read_code(found["parts"]))
    if found.get("init"):
        find_weights(found["init"], runs_dir)
        model = find_model(found["init"], runs_dir)
        if isinstance(model, Run):
            found["init"] = str(model.path)
        elif found["init"] != PRETRAINED:
            found["init"] = canonical(found["init"])
    return found


def open_run(name_or_path: str | Path, runs_dir: str | Path | None = None) -> Run:
    folder = runs_folder(runs_dir)
    places = [folder / name_or_path, _expanded(name_or_path)]
    runs = [Run(place.resolve()) for place in places if os.path.isfile(place / "run.json")]  # noqa: PTH113
    if not runs:
        runs = [run for run in live_runs() if run.name == str(name_or_path)]
        if len(runs) > 1:
            paths = ", ".join(str(run.path) for run in runs)
            raise UserError(f"Several live runs are named {name_or_path}. Give a path: {paths}")
    if not runs:
        raise _no_run(str(name_or_path), folder)
    runs[0].manifest()
    return runs[0]


def _no_run(name: str, folder: Path) -> UserError:
    if name == PRETRAINED:
        return UserError(f"{PRETRAINED} is the bundled model, not a run. Name it with --model.")
    if is_published(name):
        return UserError(f"{name} is a published model, not a run. Name it with --model or --init.")
    path = _expanded(name)
    if os.path.isfile(path / "model.bin"):  # noqa: PTH113
        return UserError(f"{name} is for CTranslate2. attentui opens exports of --format model.")
    if any(os.path.isfile(place / SWEEP_FILE) for place in (folder / name, path)):  # noqa: PTH113
        return UserError(f"{name} is a sweep. Name one of its runs: `attentui runs` lists them.")
    if os.sep in name:
        return UserError(f"There is no run or model at {path.absolute()}. Check the path.")
    sweeps = [file.parent.name for file in folder.glob(f"*/{SWEEP_FILE}")]
    close = difflib.get_close_matches(name, sweeps + [run.name for run in list_runs(folder)], n=1)
    remedy = f"Did you mean {close[0]}?" if close else "`attentui runs` lists them."
    return UserError(f"There is no run {name} in {folder}. {remedy}")


def find_model(model: str | Path, runs_dir: str | Path | None = None) -> Run | Path:
    """A run, or the file of an exported, bundled or published model, fetched if need be."""
    if str(model) == PRETRAINED:
        return pretrained_folder() / "model.safetensors"
    path = _expanded(model)
    try:
        return open_run(model, runs_dir)
    except UserError:
        if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on an over-long name
            return path.resolve()
        if is_published(model):
            return converted(model)
        raise


def find_weights(model: str | Path, runs_dir: str | Path | None = None) -> Path:
    found = find_model(model, runs_dir)
    path = found.weights() if isinstance(found, Run) else found
    if path is None:
        raise UserError(f"The run {found.name} has no weights yet. Let it train for a moment.")
    return path


def list_runs(runs_dir: str | Path | None = None) -> list[Run]:
    """The runs in the runs folder, oldest first."""
    manifests = runs_folder(runs_dir).glob("*/run.json")
    return sorted((Run(file.parent.resolve()) for file in manifests), key=_created)


def live_runs() -> list[Run]:
    """This user's runs that have a worker, wherever they are, oldest first."""
    runs = []
    for link in _registry().glob("*"):
        with suppress(OSError):
            run = Run(link.readlink())
            if run.pid() is None:
                link.unlink()
            if run.pid() is not None:  # it may have been resumed between the two looks
                register(run)
                runs.append(run)
    return sorted(runs, key=_created)


def is_live(run: Run) -> bool:
    """Whether it has a worker, or is waiting in a sweep's queue for one."""
    with suppress(UserError):
        return run.pid() is not None or run.status().state == "queued"
    return False


def register(run: Run) -> None:
    """Let `live_runs` find a run whose lock is held."""
    with suppress(OSError):  # without a cache, the run is still found by its path
        _registry().mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(bytes(run.path)).hexdigest()[:16]
        (_registry() / name).symlink_to(run.path.resolve())


def _registry() -> Path:
    return cache_folder() / "live"


def _expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's raises on an unknown ~name


def _created(run: Run) -> float:
    with suppress(UserError, OSError):
        return run.manifest().created
    return 0.0


def check_name(name: str) -> None:
    if name.lower() == PRETRAINED:
        raise UserError(f"The name {PRETRAINED} is reserved for the bundled model. Choose another.")
    if (
        not 0 < len(name) <= LONGEST_NAME
        or not name.isprintable()
        or name != name.strip()
        or name[0] in ".-~"
        or {"/", "\\"} & set(name)
    ):
        raise UserError(
            f"{name[:80]!r} cannot name a run. Use up to {LONGEST_NAME} printable characters, "
            "with no slash, and no leading dot, dash or tilde."
        )
