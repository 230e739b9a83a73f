"""What a report says, in whichever format: each arm's scores, and how it compares."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import regex

from engine.analysis.evaluation import Comparison
from engine.analysis.run_scores import Benchmark, RunScore, Scores, Terms
from engine.analysis.significance import against_first
from engine.analysis.study import Arm, Study, Trial

_MOST_MAPS = 6  # of one sentence
# Line breaks would end a table's row, direction overrides reorder it, and XML forbids the rest.
_UNPRINTABLE = regex.compile(
    r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Noncharacter_Code_Point}\u202a-\u202e\u2066-\u2069]"
)


@dataclass(frozen=True)
class Findings:
    study: Study
    scores: Scores
    terms: Terms

    def of_trial(self, trial: Trial, benchmark: Benchmark | None = None) -> RunScore | None:
        """By default, on its first corpus."""
        scores = self.scores.of.get(trial.run, [])
        return next((each for each in scores if benchmark in (None, each.benchmark)), None)

    def of_arm(self, arm: Arm, benchmark: Benchmark | None = None) -> list[RunScore]:
        """Only finished runs count: one that was stopped early has not had its budget."""
        finished = [trial for trial in arm.trials if trial.state == "finished"]
        first = next(filter(None, map(self.of_trial, finished)), None)
        benchmark = benchmark or (first.benchmark if first else None)
        return [score for trial in finished if (score := self.of_trial(trial, benchmark))]

    def state(self, trial: Trial) -> str:
        return "not scored" if trial.run in self.scores.failures else trial.state

    def message(self, trial: Trial) -> str:
        """Why a run has no score, if there is more to say than its state."""
        ended_badly = trial.status.state in ("failed", "dead")
        return trial.status.message if ended_badly else self.scores.failures.get(trial.run, "")

    def bleu(self, arm: Arm) -> float:
        return fmean(score.result.bleu for score in self.of_arm(arm))

    @cached_property
    def benchmarks(self) -> list[Benchmark]:
        everything = [each for scores in self.scores.of.values() for each in scores]
        return list(dict.fromkeys(score.benchmark for score in everything))

    @cached_property
    def comparable(self) -> list[Arm]:
        """The first arm that has a score, and those that were scored on the same pairs."""
        scored = {arm: scores[0] for arm in self.study.arms if (scores := self.of_arm(arm))}
        first = next(iter(scored.values()), None)
        return [arm for arm in scored if first and scored[arm].benchmark is first.benchmark]

    @cached_property
    def comparisons(self) -> dict[Arm, Comparison]:
        """With the first of the comparable arms."""
        results = [[score.result for score in self.of_arm(arm)] for arm in self.comparable]
        return (
            dict(zip(self.comparable[1:], against_first(results), strict=True)) if results else {}
        )

    @cached_property
    def sampled(self) -> dict[Arm, RunScore]:
        """The first seed of the first arm and of the best others, whose translations are shown."""
        best = sorted(self.comparable[1:], key=self.bleu, reverse=True)[: _MOST_MAPS - 1]
        chosen = [*self.comparable[:1], *best]
        return {arm: self.of_arm(arm)[0] for arm in self.comparable if arm in chosen}


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)
