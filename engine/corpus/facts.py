"""What a run or a model remembers of its corpus."""

from msgspec import Struct

from engine.errors import UserError

CORPUS_REMEDY = "Put it back, point to a copy with --data, or start a new run with --init."


class CorpusFacts(Struct, frozen=True, kw_only=True):
    """What a run knows of its corpus without opening it."""

    name: str
    fingerprint: str
    source_language: str
    target_language: str
    synthetic: bool
    train_pairs: int
    target_bytes: int  # in the training split; four make a token, roughly
    notes: list[str] = []  # a sentence for each kind of pair that was left out

    def require_same(self, fingerprint: str, data: str) -> None:
        if fingerprint != self.fingerprint:
            raise UserError(f"The corpus {data} has changed since the run began. {CORPUS_REMEDY}")
