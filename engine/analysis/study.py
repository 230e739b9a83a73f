"""A sweep, or any runs, as arms to compare. An arm is the runs that differ only in their seed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.config.presets import with_preset
from engine.config.schema import Config, Settings
from engine.errors import UserError
from engine.runs import Run, Status, open_run
from engine.runs.sweeps import Sweep, find_sweep, written

# Where a run trains and what it logs. Seeds that were spread over several cards are still one arm.
_INCIDENTAL = {"threads", "device", "devices", "checkpoint_seconds", "tensorboard"}
_INCIDENTAL |= {"cuda_graphs", "fused_attention"}


@dataclass(frozen=True, eq=False)
class Trial:
    """A run, as it stood when the study was read."""

    run: Run
    status: Status
    asked: Settings
    settings: Settings  # with the automatic choices, once the run has made them

    @classmethod
    def of(cls, run: Run) -> "Trial":
        try:
            return cls(run, run.status(), run.manifest().settings, with_preset(run.settings()))
        except UserError as error:
            asked = run.manifest().settings
            return cls(run, Status(state="failed", message=str(error)), asked, asked)

    @property
    def seed(self) -> int:
        return int(self.settings.get("seed", Config.of({}).training.seed))

    @property
    def state(self) -> str:
        diverged = self.status.state == "failed" and "diverged" in self.status.message
        return "diverged" if diverged else self.status.state

    def value(self, name: str) -> str:
        """As it was asked for, and else as it turned out."""
        value = self.asked.get(name, self.settings.get(name, "default"))
        if name not in ("data", "dev", "init", "parts"):
            return written(value)
        return " + ".join(map(written, value if isinstance(value, list) else [value]))


@dataclass(frozen=True, eq=False)
class Arm:
    values: tuple[str, ...]  # each as in "lr=0.001"
    trials: list[Trial]

    @property
    def label(self) -> str:
        return ", ".join(self.values)


@dataclass(frozen=True)
class Study:
    title: str
    varied: list[str]  # the settings that tell the arms apart
    following: list[str]  # those that differ as well, by automatic choices
    arms: list[Arm]  # the first is the baseline
    commands: list[list[str]]  # that train it again; each has the arguments of `attentui`
    names: list[str]  # of its sweeps and runs

    @property
    def trials(self) -> list[Trial]:
        return [trial for arm in self.arms for trial in arm.trials]


def find_study(names: Sequence[str], runs_dir: str | Path | None = None) -> Study:
    named = [find_sweep(name, runs_dir) or open_run(name, runs_dir) for name in names]
    sweeps = list(dict.fromkeys(each for each in named if isinstance(each, Sweep)))
    in_sweeps = {run for sweep in sweeps for run in sweep.runs()}
    parts = list(dict.fromkeys(each for each in named if each not in in_sweeps))
    runs = [run for each in named for run in (each.runs() if isinstance(each, Sweep) else [each])]
    trials = list(map(Trial.of, dict.fromkeys(runs)))
    if not trials:
        raise UserError(f"The sweep {sweeps[0].name} has no runs left. Start it again.")

    differing = _differing(trials)
    varied = list(dict.fromkeys(name for sweep in sweeps for name in sweep.varied))
    if parts != sweeps[:1]:
        asked = [
            name for name in differing if len({written(t.asked.get(name)) for t in trials}) > 1
        ]
        varied += [name for name in asked if name not in varied]
        for name in differing:  # an automatic choice counts if it alone tells two runs apart
            begun = [trial for trial in trials if name in trial.settings]
            if _count_arms(begun, [*varied, name]) > _count_arms(begun, varied):
                varied.append(name)
    titles = [each.name for each in parts]
    return Study(
        title=", ".join(titles) if len(titles) <= 3 else f"A study of {len(trials)} runs",
        varied=varied,
        following=[name for name in differing if name not in varied],
        arms=_arms(trials, varied),
        commands=[each.command if isinstance(each, Sweep) else _command(each) for each in parts],
        names=titles,
    )


def _differing(trials: Sequence[Trial]) -> list[str]:
    return [
        name
        for name in Config.of({}).flat()
        if name not in {"seed", *_INCIDENTAL}
        and len({written(t.settings[name]) for t in trials if name in t.settings}) > 1
    ]


def _count_arms(trials: Sequence[Trial], varied: Sequence[str]) -> int:
    return len({tuple(map(trial.value, varied)) for trial in trials})


def _arms(trials: Sequence[Trial], varied: Sequence[str]) -> list[Arm]:
    shown = {name: short_names([trial.value(name) for trial in trials]) for name in varied}
    arms: dict[tuple[tuple[str, ...], int], Arm] = {}
    times_met: Counter[tuple[tuple[str, ...], int]] = Counter()
    for index, trial in enumerate(trials):
        values = tuple(f"{name}={shown[name][index]}" for name in varied)
        # A second run of one seed is no new sample of its setting, so it starts another arm.
        repeat = times_met[values, trial.seed]
        times_met[values, trial.seed] += 1
        label = (*values, trial.run.name) if repeat or not values else values
        arms.setdefault((values, repeat), Arm(label, [])).trials.append(trial)
    return list(arms.values())


def short_names(paths: Sequence[str]) -> list[str]:
    """Without their folders, if that still tells them apart. Each may be several, joined by +."""
    short = [" + ".join(Path(path).name for path in each.split(" + ")) for each in paths]
    return short if len(set(short)) == len(set(paths)) else list(paths)


def _command(run: Run) -> list[str]:
    command = ["train", "--plain", "--name", run.name]
    for name, value in run.manifest().settings.items():
        if name in ("data", "dev") and isinstance(value, list):
            command += [word for path in value for word in (f"--{name}", path)]
        else:
            command += ["--set", f"{name}={written(value)}"]
    return command
