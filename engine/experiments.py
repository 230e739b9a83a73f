"""The built-in sweeps: the demo, and experiments that each test one claim from the papers.

An experiment is its arms, the settings that they share, and what to say of the outcome.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from engine.config.parsing import checked, merged
from engine.config.presets import with_preset
from engine.config.schema import BUDGETS, Config, Settings
from engine.runs import Run, sweep_control
from engine.runs.grid import Arm
from engine.runs.history import History
from engine.runs.sweeps import Sweep, list_sweeps
from engine.system.machine import usable_cores

# Random weights, and the pairs as they are: whatever the model knows, training has taught it.
_FROM_NOTHING: Settings = {"word_alignment_start": False, "augment": False, "patience": 0}
_MOST_THREADS = 4  # these models are too small to gain from more
_CLOSING_STEPS = 20
_STALLED_GAP = 1.5  # nats behind the best arm
_BLEU_NOISE = 5  # one seed and 200 dev pairs cannot tell a smaller change from chance
_NEAR_ZERO = 0.5  # nats
_LEAST_BLEU = 20.0  # below it, a model has not learned to translate


class Outcome(NamedTuple):
    label: str
    steps: int
    loss: float | None  # the mean of the latest steps
    dev_loss: float | None
    first_gradients: dict[str, float | None]  # each layer's norm at step 1
    dev_bleu: float | None = None
    translations: Mapping[str, str] = {}  # the latest of each pinned sentence

    def verdict(self, arms: Sequence["Outcome"]) -> str:
        """Whether it has "diverged" or, among arms that have had as many steps, "stalled"."""
        if self.loss is None or not np.isfinite(self.loss):
            return "" if self.loss is None else "diverged"
        comparable = all(arm.steps == self.steps for arm in arms)
        behind = any(arm.loss and self.loss > arm.loss + _STALLED_GAP for arm in arms)
        return "stalled" if comparable and behind else ""


class Experiment(NamedTuple):
    name: str
    question: str
    terms: str  # what the arms have in common
    arms: Sequence[Arm]
    settings: Settings
    conclusion: Callable[[Sequence[Outcome]], str] = lambda _: ""  # once every arm has finished
    sentences: Sequence[str] = ()  # of the demo corpus, which every arm pins
    # Every choice that the supervisor would make, which spares the wait for it. The recipe holds
    # unless the user sets more than a budget and a seed.
    recipe: Mapping[str, Any] = {}

    def start(self, settings: Settings | None = None, runs_dir: str | Path | None = None) -> Sweep:
        """`settings`, such as the seed, go to every arm. All arms train at once."""
        settings = settings or {}
        recipe = dict(self.recipe) if settings.keys() <= {*BUDGETS, "seed"} else {}
        threads = max(1, min(usable_cores() // len(self.arms), _MOST_THREADS))
        own = _FROM_NOTHING | {"threads": threads} | self.settings | recipe
        shared = checked(merged(own, settings))
        # An arm names only what it changes, and has the usual value of what the others change.
        usual = Config.of(with_preset(shared)).flat()
        varied = {name: usual[name] for arm in self.arms for name in arm.settings}
        arms = [arm._replace(settings=varied | arm.settings) for arm in self.arms]
        on_demo = usual["data"] == "demo" and usual["langs"] in (None, "en-es")
        return sweep_control.start(
            arms,
            shared,
            [usual["seed"]],
            None,
            runs_dir,
            jobs=len(arms),
            experiment=self.name,
            pins=self.sentences if on_demo else (),
            planned=bool(recipe),
        )

    def live(self, runs_dir: str | Path | None = None) -> Sweep | None:
        """The newest sweep of this experiment that is still going on."""
        own = [each for each in list_sweeps(runs_dir) if each.manifest().experiment == self.name]
        going = (sweep for sweep in own[::-1] if any(run.status().live for run in sweep.runs()))
        return next(going, None)

    def runs_with(self, run: Run) -> list[Run]:
        """A run for each arm, if `run` is one of them and none has been deleted."""
        number = run.name.rpartition("-")[2]
        runs = [Run(run.path.with_name(f"{arm.name}-{number}")) for arm in self.arms]
        return runs if run in runs and all(each.path.is_dir() for each in runs) else []

    def outcomes(self, histories: Sequence[History]) -> list[Outcome]:
        """Where each arm stands, given their histories in order."""
        return [
            Outcome(
                arm.label,
                len(history.step),
                float(np.mean(history.loss[-_CLOSING_STEPS:])) if len(history.loss) else None,
                history.evaluations[-1].dev_loss if history.evaluations else None,
                (history.gradients[0].layer_grad_norms or {}) if history.gradients else {},
                history.evaluations[-1].dev_bleu if history.evaluations else None,
                {record.source: record.translation for record in history.pinned},
            )
            for arm, history in zip(self.arms, histories, strict=True)
        ]


# The paper's model at a size that learns the demo corpus in seconds.
_SMALL_MODEL: Settings = {
    "d_model": 64,
    "d_ff": 128,
    "heads": 2,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "vocab_size": 2000,
    "batch_tokens": 768,
    "lr": 0.01,
    "muon_lr": 0.03,
    "muon_momentum": 0.85,
    "warmup": 60,
    "clip": 0.0,
    "dropout": 0.0,
    "word_dropout": 0.0,
    "weight_decay": 0.0,
    "label_smoothing": 0.0,
    "sampled_negatives": 0,
    "dev_pairs": 200,
    "keep_best": "bleu",
    "precision": "fp32",
}

DEMO = Experiment(
    "demo",
    "FG or PreLN?",
    "same seed, size and warm-up",
    (Arm("demo-fg", "FG", {"arch": "fg"}), Arm("demo-preln", "PreLN", {"arch": "preln"})),
    {"data": "demo", "minutes": 2.0, "snapshots": True},
    sentences=(
        "I want the red book.",
        "The black dog chases the white cat.",
        "Where is the station?",
    ),
    recipe=_SMALL_MODEL | {"label_smoothing": 0.1, "weight_decay": 0.1},
)


def start_demo(settings: Settings | None = None, runs_dir: str | Path | None = None) -> list[Run]:
    """FG and PreLN on the synthetic corpus: the pair that is live, or else a new pair."""
    return (DEMO.live(runs_dir) or DEMO.start(settings, runs_dir)).runs()


# Xiong et al. (2020): FG needs warm-up, and PreLN does not.

WARMUP_ARMS = (
    Arm("fg-cold", "FG without warm-up", {"arch": "fg", "warmup": 0}),
    Arm("fg-warm", "FG with warm-up", {"arch": "fg", "warmup": 200}),
    Arm("preln-cold", "PreLN without warm-up", {"arch": "preln", "warmup": 0}),
)

# Deep, narrow and plain: nothing here but the two architectures and Adam.
WARMUP_SETTINGS: Settings = {
    "preset": "tiny",
    "d_model": 64,
    "d_ff": 128,
    "encoder_layers": 6,
    "decoder_layers": 6,
    "vocab_size": 1000,
    "optimizer": "adam",
    "lr": 5e-3,
    "schedule": "constant",
    "steps": 400,
    "batch_tokens": 500,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "sampled_negatives": 0,
    "evaluate": "end",
    "dev_pairs": 100,
}


def _warmup_conclusion(outcomes: Sequence[Outcome]) -> str:
    stuck = [outcome.label for outcome in outcomes if outcome.verdict(outcomes)]
    if stuck == [outcomes[0].label]:
        return "Only FG without warm-up got stuck: FG needed the warm-up, and PreLN did not."
    if stuck:
        return f"{' and '.join(stuck)} got stuck, which is not what Xiong et al. found."
    return "No arm fell far behind, so with these settings FG did not need the warm-up."


WARMUP = Experiment(
    "warmup",
    "Does it need warm-up?",
    "same seed and peak rate",
    WARMUP_ARMS,
    WARMUP_SETTINGS,
    _warmup_conclusion,
)


def start_warmup(settings: Settings | None = None, runs_dir: str | Path | None = None) -> list[Run]:
    """Start a detached run for each of WARMUP_ARMS. `settings`, such as the seed, go to all."""
    return WARMUP.start(settings, runs_dir).runs()


# What each part of the Transformer is for, seen by leaving it out.


def _ablation_conclusion(outcomes: Sequence[Outcome]) -> str:
    full, *ablated = outcomes
    if full.dev_bleu is None:
        return "This corpus is too small to have dev pairs, so the arms cannot be compared."
    if full.dev_bleu < _LEAST_BLEU:
        return f"Even the full model reached only {full.dev_bleu:.0f} BLEU. Give it more steps."
    findings: dict[str, list[str]] = {"Worse": [], "Better": [], "Too close to call": []}
    for arm in ablated:
        change = round((arm.dev_bleu or 0.0) - full.dev_bleu)
        kind = "Better" if change > 0 else "Worse"
        kind = kind if abs(change) > _BLEU_NOISE else "Too close to call"
        findings[kind].append(f"{arm.label.lower()} ({change:+})")
    sentences = [f"The full model reached {full.dev_bleu:.0f} BLEU."]
    sentences += [f"{kind}: {', '.join(arms)}." for kind, arms in findings.items() if arms]
    unmasked = ablated[-1]
    looks_better = unmasked.loss is not None and unmasked.loss < min(full.loss or 0.0, _NEAR_ZERO)
    if looks_better and (unmasked.dev_bleu or 0.0) < full.dev_bleu / 2:
        sentences.append(
            f"With no mask the training loss fell to {unmasked.loss:.2f}: the decoder learned to "
            "copy the next word, which is not there when it translates."
        )
    return " ".join(sentences)


ABLATION = Experiment(
    "ablation",
    "What is each part for?",
    "same seed and steps",
    (
        Arm("full", "Full model", {}),
        Arm("no-positions", "No positions", {"positions": "none"}),
        Arm("no-scaling", "No scaling", {"attention_scaling": False}),
        Arm("no-residuals", "No residuals", {"residuals": False}),
        Arm("no-mask", "No causal mask", {"causal_mask": False}),
    ),
    # On a real corpus the automatic choice is T5's positions and norm, so the paper's are named.
    _SMALL_MODEL | {"positions": "sinusoidal", "norm": "layer", "steps": 400},
    _ablation_conclusion,
    sentences=("The dog chases the cat.", "The cat chases the dog."),
)

# `attentui experiment` and /experiment take these names. The first is the default.
EXPERIMENTS = {experiment.name: experiment for experiment in (WARMUP, ABLATION)}
