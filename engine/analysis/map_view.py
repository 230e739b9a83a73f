"""One map of an analysis, with a cursor on one of its cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from engine.analysis.questions import Analysis, MapId
from engine.decoding.results import AttentionMap

if TYPE_CHECKING:
    from engine.decoding.xray import Axis, LayerAttention


@dataclass(frozen=True)
class MapView:
    analysis: Analysis
    place: MapId
    subwords: bool = False
    row: int = 0
    column: int = 0

    @property
    def layer(self) -> "LayerAttention":
        return self.analysis.layer(self.place)

    @cached_property
    def map(self) -> AttentionMap:
        return (self.layer.token_map if self.subwords else self.layer.word_map)(self.place.head)

    @cached_property
    def visible(self) -> NDArray[np.bool_]:
        """False where the mask hides a whole cell of the map."""
        if self.subwords:
            return self.layer.visible
        rows, columns = (axis.membership(True)[1] for axis in (self.layer.rows, self.layer.columns))
        return rows @ self.layer.visible @ columns.T > 0

    @property
    def off(self) -> bool:
        return self.analysis.question.off.issuperset(self.analysis.heads(self.place))

    @property
    def task_columns(self) -> list[int]:
        """Where cross-attention parks on the tokens that give a published model its task."""
        if self.place.kind != "cross":
            return []
        axis = self.layer.columns
        words = [index for index, word in enumerate(axis.words) if word == "<task>"]
        return axis.groups[words[0]] if words and self.subwords else words

    def groups(self, axis: "Axis") -> list[list[int]]:
        """The tokens behind each row or column."""
        return [[i] for i in range(len(axis.tokens))] if self.subwords else axis.groups

    def at(self, row: int, column: int) -> "MapView":
        """The same map at another cell, or the nearest that it has."""
        rows, columns = self.map.weights.shape
        row, column = max(0, min(row, rows - 1)), max(0, min(column, columns - 1))
        return replace(self, row=row, column=column)

    def at_strongest(self, row: int) -> "MapView":
        """The row's greatest weight, leaving out the `task_columns`."""
        weights = self.map.weights[self.at(row, 0).row].copy()
        weights[self.task_columns] = 0
        return self.at(row, int(weights.argmax()))

    def changed(self, analysis: Analysis | None = None, place: MapId | None = None) -> "MapView":
        view = replace(self, analysis=analysis or self.analysis, place=place or self.place)
        return view.at(self.row, self.column)

    def toggled_subwords(self) -> "MapView":
        """Subwords for words, or the reverse, at the same spot in the sentence."""
        view, (_, query, key) = replace(self, subwords=not self.subwords), self.strongest_pair()
        row, column = (
            sum(group[-1] < token for group in view.groups(axis))
            for axis, token in ((self.layer.rows, query), (self.layer.columns, key))
        )
        return view.at(row, column)

    def strongest_pair(self) -> tuple[int, int, int]:
        """The head, query token and key token that put the most weight in this cell."""
        triples = [
            (head.head, query, key)
            for head in self.analysis.heads(self.place)
            for query in self.groups(self.layer.rows)[self.row]
            for key in self.groups(self.layer.columns)[self.column]
        ]
        return max(triples, key=lambda triple: float(self.layer.weights[triple]))
