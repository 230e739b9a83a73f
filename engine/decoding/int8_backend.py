"""CTranslate2, with weights in 8 bits. Torch is loaded only for what CTranslate2 cannot do."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ctranslate2

from engine.decoding.backend import Backend, Ids, Search, batches, length_cap
from engine.decoding.repetition import has_repeats, loops
from engine.decoding.results import Hypothesis
from engine.errors import UserError
from engine.importers.cache import ORIGIN, copies_folder, remove_copies
from engine.model.file import HeldFile
from engine.system.cache import using
from engine.text.special_tokens import END, PAD, SPECIAL_TOKENS, START

if TYPE_CHECKING:
    from engine.model import Transformer

_HYPOTHESES_AT_ONCE = 128
_TOKENS_AT_ONCE = 4096
_CONVERTER = files("engine.fast") / "ctranslate.py"


class Int8Backend(Backend):
    def __init__(self, file: HeldFile, threads: int) -> None:
        self._file, self._threads = file, threads
        # The copy calls its tokens by their ids, so it holds none of the model's words.
        size = max(file.metadata.tokenizer.sizes)
        self._names = [*SPECIAL_TOKENS, *map(str, range(len(SPECIAL_TOKENS), size))]
        self._ids = {name: index for index, name in enumerate(self._names)}
        with self._copy():  # a model that cannot be converted is refused now
            pass

    @cached_property
    def model(self) -> "Transformer":  # type: ignore[override]
        return self._file.read().model()

    def search(self, sources: Sequence[Ids], how: Search) -> dict[Ids, list[Hypothesis]]:
        todo = list(batches(sources, _HYPOTHESES_AT_ONCE // how.beam, _TOKENS_AT_ONCE // how.beam))
        if not todo:
            return {}
        translator = self._translator
        started = [self._start(translator, batch, how) for batch in todo]
        found = {}
        for batch, results in zip(todo, started, strict=True):
            for source, pending in zip(batch, results, strict=True):
                result = pending.result()
                found[source] = [
                    Hypothesis([self._ids[name] for name in names], score)
                    for names, score in zip(result.hypotheses, result.scores, strict=True)
                ]
        unsound = self._unsound(translator, found, how)
        again = [source for source, rank in unsound if rank == 0]
        for source, rank in sorted(unsound, reverse=True):
            del found[source][rank]
        if again:
            from engine.decoding.torch_backend import TorchBackend

            found |= TorchBackend(self.model, self._threads).search(again, how)
        return found

    def _start(self, translator: Any, batch: list[Ids], how: Search) -> Any:
        tag = how.tokenizer.target_prefix
        prefix = how.prefix or tag
        return translator.translate_batch(
            list(map(self._named, batch)),
            [self._named(prefix)] * len(batch) if prefix else None,
            beam_size=how.beam,
            num_hypotheses=how.beam if how.n_best else 1,
            max_input_length=0,
            min_decoding_length=len(tag) + 1,
            max_decoding_length=min(how.max_length, length_cap(batch[0], prefix)),
            suppress_sequences=[self._named([PAD]), self._named([START])],
            return_scores=True,
            return_end_token=True,
            asynchronous=True,
        )

    def _unsound(
        self, translator: Any, found: dict[Ids, list[Hypothesis]], how: Search
    ) -> list[tuple[Ids, int]]:
        """The source and rank of each translation that did not end, or that loops."""
        every = {(s, rank): h.ids for s, beam in found.items() for rank, h in enumerate(beam)}
        unended = [key for key, ids in every.items() if ids[-1] != END]
        suspects = [
            key
            for key, ids in every.items()
            if ids[-1] == END and has_repeats(ids, how.tokenizer.target)
        ]
        if not suspects:
            return unended
        sources, targets = [source for source, _ in suspects], [every[key] for key in suspects]
        scored = translator.score_batch(
            list(map(self._named, sources)),
            [self._named(ids[:-1]) for ids in targets],  # it adds the end token
            max_batch_size=256,
            batch_type="tokens",
            max_input_length=0,
        )
        looping = loops(sources, targets, [each.log_probs for each in scored], how.tokenizer)
        return unended + [suspects[index] for index in looping]

    def _named(self, ids: Sequence[int]) -> list[str]:
        return [self._names[each] for each in ids]

    @cached_property
    def _translator(self) -> Any:
        """A thread for each batch: two on one sentence took over twice as long as one."""
        with self._copy() as folder:
            return ctranslate2.Translator(str(folder), inter_threads=self._threads, intra_threads=1)

    @contextmanager
    def _copy(self) -> Iterator[Path]:
        """The converted model's folder, which no other start can change until the block ends."""
        path = self._file.path.resolve()
        folder = copies_folder() / f"int8-{_digest(bytes(path))}"
        version = self._file.checksums + ctranslate2.__version__
        finished = folder / f"finished-{_digest(version.encode() + _CONVERTER.read_bytes())}"
        try:
            remove_copies()
            with using(folder):
                if not (finished.exists() and _is_whole(folder, finished)):
                    self._convert(path, folder)
                    finished.write_text(_sizes(folder))
                yield folder
        except OSError as error:
            raise UserError(
                f"Cannot convert the model to int8: {error.strerror} ({folder}). "
                "The copy goes in the cache, which ATTENTUI_CACHE moves."
            ) from error

    def _convert(self, path: Path, folder: Path) -> None:
        from engine.fast.ctranslate import convert, prevent_overflow, require_expressible

        try:
            for old in [*folder.glob("finished-*"), *_model_files(folder)]:
                old.unlink()
            with suppress(FileExistsError):
                (folder / ORIGIN).symlink_to(path)  # the copy is removed when this is gone
            require_expressible(self._file.metadata.config.model, "Leave out --precision int8.")
            source, target = (self._names[:size] for size in self._file.metadata.tokenizer.sizes)
            spec = convert(self._file.read().model(), source, target, "int8")
            prevent_overflow(spec)
            spec.save(str(folder))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def _model_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.bin"), *folder.glob("*.json")])


def _sizes(folder: Path) -> str:
    return str([(file.name, file.stat().st_size) for file in _model_files(folder)])


def _is_whole(folder: Path, finished: Path) -> bool:
    return finished.read_text() == _sizes(folder)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
