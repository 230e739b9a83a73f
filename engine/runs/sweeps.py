"""A sweep as its viewers read it: a folder that lists its runs, which lie beside it."""

import csv
import io
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from engine.config.schema import BUDGETS, Settings
from engine.errors import UserError
from engine.runs.folder import Run
from engine.runs.records import SWEEP_FILE, Status
from engine.runs.registry import live_runs
from engine.system.files import read_json
from engine.system.paths import runs_folder
from engine.system.versions import refuse_newer_format

_OPTIONS = ("data", "weights", "dev", "langs", "arch", "preset", "init", *BUDGETS, "seed")


class Member(Struct, frozen=True):
    """One run of a sweep. An arm is the runs that differ only in their seed."""

    name: str  # the run's
    arm: str  # such as "arch=fg lr=0.001"
    values: Settings  # of each varied setting, as the user gave it
    seed: int


class SweepManifest(Struct, frozen=True):
    """sweep.json: what was asked for."""

    format: int
    created: float  # Unix time
    settings: Settings  # those that every run is given
    members: list[Member]  # in grid order: the last setting changes fastest, and seeds faster still
    jobs: int | None = None  # how many train at once; None is as many as the machine bears
    experiment: str | None = None  # the built-in one that this is
    planned: bool = False  # whether the automatic choices have been made, and given to the runs


@dataclass(frozen=True)
class Sweep:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def supervisor(self) -> Run:
        """The process that starts the runs has a lock, a status and requests, as a worker has."""
        return Run(self.path)

    def manifest(self) -> SweepManifest:
        manifest = read_json(self.path / SWEEP_FILE, SweepManifest)
        if manifest is None:
            raise UserError(f"{self.path} is not a sweep: it has no {SWEEP_FILE}.")
        refuse_newer_format(manifest.format, f"The sweep {self.name}")
        return manifest

    @cached_property
    def varied(self) -> dict[str, list[Any]]:
        """Each setting's values, in the order given. The first arm has the first of each."""
        varied: dict[str, list[Any]] = {}
        for member in self.manifest().members:
            for name, value in member.values.items():
                if value not in varied.setdefault(name, []):
                    varied[name].append(value)
        return varied

    @cached_property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(member.seed for member in self.manifest().members))

    @property
    def command(self) -> list[str]:
        """The arguments of `attentui` that repeat it."""
        manifest = self.manifest()
        if manifest.experiment:
            command = ["experiment"] * (manifest.experiment != "demo") + [manifest.experiment]
        else:
            command = ["sweep", "--name", self.name]
            for name, values in self.varied.items():
                command += ["--vary", f"{name}={_joined(values)}"]
            if self.seeds != list(range(self.seeds[0], self.seeds[0] + len(self.seeds))):
                command += ["--vary", f"seed={_joined(self.seeds)}"]
            elif len(self.seeds) > 1:
                command += ["--seeds", str(len(self.seeds))]
            if manifest.jobs:
                command += ["--jobs", str(manifest.jobs)]
        for name, value in manifest.settings.items():
            if name not in _OPTIONS or manifest.experiment:
                command += ["--set", f"{name}={written(value)}"]
            elif value is not None:
                repeated = name in ("data", "dev") and not isinstance(value, str)
                for each in value if repeated else [value]:
                    command += [f"--{name}", written(each)]
        return command

    def members(self) -> dict[Run, Member]:
        """In grid order, without those whose runs have been deleted."""
        members = {}
        for member in self.manifest().members:
            run = Run(self.path.parent / Path(member.name).name)
            with suppress(UserError):
                if run.manifest().sweep == self.name:  # another run may have taken the name
                    members[run] = member
        return members

    def runs(self) -> list[Run]:
        return list(self.members())

    def never_began(self) -> bool:
        """Whether an arm was refused, so that no folder holds anything of worth."""
        if not self.path.exists() or self.manifest().planned:
            return False
        return self.supervisor.never_began()

    def status(self) -> Status:
        """The supervisor's, unless the runs have finished without it."""
        status = self.supervisor.status()
        if status.state in ("dead", "stopped"):
            if {run.status().state for run in self.runs()} - {"failed"} == {"finished"}:
                return replace(status, state="finished", message="")
            if self.supervisor.request() == "stop":
                return replace(status, state="stopped", message="")
            if status.state == "dead":
                cause = "Its supervisor was killed or its machine went down. Resume goes on."
                return replace(status, message=cause)
        return status


def find_sweep(name_or_path: str | Path, runs_dir: str | Path | None = None) -> Sweep | None:
    """None if no sweep has that name or path. A live one is found by its name from anywhere."""
    for place in (runs_folder(runs_dir) / name_or_path, os.path.expanduser(name_or_path)):  # noqa: PTH111
        if os.path.isfile(Path(place, SWEEP_FILE)):  # noqa: PTH113 - Path's raises on a long name
            sweep = Sweep(Path(place).resolve())
            sweep.manifest()
            return sweep
        if os.path.isfile(Run(Path(place)).manifest_file):  # noqa: PTH113
            return None
    live = set(filter(None, map(sweep_of, live_runs())))
    named = [sweep for sweep in live if sweep.name == str(name_or_path)]
    return named[0] if len(named) == 1 else None


def list_sweeps(runs_dir: str | Path | None = None) -> list[Sweep]:
    """The sweeps in the runs folder that can be read, oldest first."""
    created = {}
    for file in runs_folder(runs_dir).glob(f"*/{SWEEP_FILE}"):
        with suppress(UserError):
            sweep = Sweep(file.parent.resolve())
            created[sweep] = sweep.manifest().created
    return sorted(created, key=created.__getitem__)


def sweep_of(run: Run) -> Sweep | None:
    with suppress(UserError):
        if name := run.manifest().sweep:
            sweep = Sweep(run.path.parent / Path(name).name)
            if run.name in (member.name for member in sweep.manifest().members):
                return sweep
    return None


def written(value: object) -> str:
    """A setting's value as one types it."""
    if isinstance(value, list | tuple):
        return ",".join(map(written, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _joined(values: Iterable[object]) -> str:
    """With commas between them, and quotes around any that has a comma of its own."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(written, values))
    return line.getvalue()
