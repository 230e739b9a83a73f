"""One run's folder, as any number of viewers may read it."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from engine.config.schema import Settings
from engine.corpus.facts import CorpusFacts
from engine.corpus.loading import DEMO, FORMAT_1_DEMO
from engine.errors import UserError
from engine.runs import locks
from engine.runs.records import ENDINGS, Manifest, Status
from engine.system.files import read_json, write_json
from engine.system.trust import CODE_FILE
from engine.system.versions import refuse_newer_format

Request = Literal["pause", "stop"]
Weights = Literal["live", "last", "best"]

MOST_PINS = 12
_STATUS_BYTES = 4096
_LONGEST_MESSAGE = 500  # characters; JSON spends up to 6 bytes on each


class _Version(msgspec.Struct):
    """The one field of run.json that every format has."""

    format: int


class _SavedConfig(msgspec.Struct):
    config: dict[str, Any]


def saved_settings(weights: Path) -> dict[str, Any] | None:
    """A model file's settings by group, without torch. None if it is missing or cut short."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(weights, framework="numpy") as file:
            description = (file.metadata() or {})["description"]
        return msgspec.json.decode(description, type=_SavedConfig).config
    except (OSError, SafetensorError, KeyError, msgspec.DecodeError):
        return None


@dataclass(frozen=True)
class _File:
    """As an attribute of `Run`, the path of this file in the run's folder."""

    name: str

    def __get__(self, run: "Run", _: type) -> Path:
        return run.path / self.name


@dataclass(frozen=True)
class Run:
    path: Path

    manifest_file = _File("run.json")
    config_file = _File("config.json")
    corpus_file = _File("corpus.json")
    tokenizer_file = _File("tokenizer.json")
    code_file = _File(CODE_FILE)  # a copy of the file that `parts` names
    seen_file = _File("seen.npz")  # hashes of what this run and earlier models were trained on
    inherited_file = _File("inherited.npz")  # the same for a fine-tune's starting model alone
    metrics_file = _File("metrics.jsonl")
    pinned_file = _File("pinned.jsonl")
    log_file = _File("worker.log")
    worker_lock = _File("worker.lock")
    launcher_lock = _File("launcher.lock")  # held by the parent of several devices' workers

    @property
    def name(self) -> str:
        return self.path.name

    def weights_file(self, which: Weights) -> Path:
        return self.path / f"{which}.safetensors"

    def snapshot_file(self, step: int) -> Path:
        return self.path / "snapshots" / f"{step}.safetensors"

    def snapshot_steps(self) -> list[int]:
        names = (path.stem for path in self.snapshot_file(0).parent.glob("*.safetensors"))
        return sorted(int(name) for name in names if name.isdecimal())

    def manifest(self) -> Manifest:
        if version := read_json(self.manifest_file, _Version):
            refuse_newer_format(version.format, f"The run {self.name}")
        manifest = read_json(self.manifest_file, Manifest)
        if manifest is None:
            raise UserError(f"{self.path} is not a run: it has no run.json.")
        return manifest

    def settings(self) -> Settings:
        """Every setting once the worker has resolved them; until then, those asked for."""
        return self.upgraded(read_json(self.config_file, Settings) or self.manifest().settings)

    def upgraded(self, settings: Settings) -> Settings:
        """A run of format 1 keeps the demo corpus that it began on."""
        is_old = settings.get("data") == DEMO and self.manifest().format == 1
        return settings | {"data": FORMAT_1_DEMO} if is_old else settings

    def corpus(self) -> CorpusFacts | None:
        return read_json(self.corpus_file, CorpusFacts)

    def pid(self) -> int | None:
        worker = locks.holder(self.worker_lock)
        return locks.holder(self.launcher_lock) if worker is None else worker

    def is_elsewhere(self) -> bool:
        """Whether its worker is on another machine that shares the folder."""
        return locks.is_elsewhere(self.worker_lock)

    def never_began(self) -> bool:
        """Whether the run failed while preparing, so that its folder holds nothing of worth."""
        status = self.status()
        see_log = str(self.log_file) in status.message
        return status.state == "failed" and not (status.plan or see_log)

    def status(self) -> Status:
        pid = self.pid()  # first: a worker writes its last status before it lets go of the lock
        status = self._written_status()
        if pid is None and status.live:
            pid = self.pid()  # a worker may have started between the two looks
        if pid is not None:
            return replace(status, pid=pid)
        if status.state in ENDINGS:
            return status
        if status.state == "queued":  # it is live for as long as its sweep's supervisor is
            sweep = Run(self.path.parent / str(self.manifest().sweep))
            if sweep.pid() is None:
                return replace(status, state="stopped")
            doing = sweep._written_status()
            return replace(status, message=doing.message, progress=doing.progress)
        return replace(
            status,
            state="dead",
            seconds_left=None,
            tokens_per_second=None,
            message="The worker was killed or its machine went down. Resume goes on from the "
            "last checkpoint.",
        )

    def write_status(self, status: Status) -> None:
        """In place and always the same size, so that even a full disk can be reported."""
        message = status.message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
        encoded = msgspec.json.encode(replace(status, pid=None, message=message))
        descriptor = os.open(self.path / "status.json", os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.pwrite(descriptor, encoded.ljust(_STATUS_BYTES), 0)
        finally:
            os.close(descriptor)

    def _written_status(self) -> Status:
        for _ in range(3):  # the worker may be in the middle of a write
            with suppress(UserError):
                return read_json(self.path / "status.json", Status) or Status()
            time.sleep(0.005)
        return Status()

    def weights(self) -> Path | None:
        """The weights to translate with: the newest while the run trains, and else its best."""
        live = self.weights_file("live")
        if self.status().state == "training" and saved_settings(live):
            return live
        order: tuple[Weights, ...] = ("best", "last", "live")
        return next((path for path in map(self.weights_file, order) if path.exists()), None)

    def request(self) -> Request | None:
        """What a viewer has asked of the worker. Requests are empty files, named for it."""
        if (self.path / "stop").exists():
            return "stop"
        return "pause" if (self.path / "pause").exists() else None

    def leave_request(self, request: Request | None) -> None:
        if request:
            (self.path / request).touch()
        for other in {"pause", "stop"} - {request}:
            (self.path / other).unlink(missing_ok=True)

    def pins(self) -> list[str] | None:
        """The sentences retranslated at each evaluation; None until the worker picks a few."""
        return read_json(self.path / "pins.json", list[str])

    def set_pins(self, sentences: list[str]) -> None:
        pins = list(dict.fromkeys(sentences))
        if len(pins) > MOST_PINS:
            raise UserError(f"A run takes {MOST_PINS} pinned sentences. Unpin one first.")
        write_json(self.path / "pins.json", pins)
