"""`attentui translate`: arguments, standard input, or a plain REPL."""

import io
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from engine.decoding.results import DEFAULT_BEAM, WIDEST_BEAM, AttentionMap, Sentence, Translation
from engine.errors import UserError
from tui.cli.common import (
    Ascii,
    Beam,
    Device,
    Encoding,
    Json,
    Langs,
    RunsDir,
    Threads,
    draw,
    say,
    say_json,
    warn,
)
from tui.cli.lines import arrived_lines, widen_pipe
from tui.cli.models import MODEL_HELP, PrecisionOption, open_model
from tui.safe_text import printable

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

_NOTICES_OF_A_KIND = 5
_MOST_TOKENS_IN_A_MAP = 1024  # a line's matrix grows with the square of its length
_NO_MAP = f"No map for a line of over {_MOST_TOKENS_IN_A_MAP:,} tokens: give shorter lines."
_REPAIRED = "Capitals or punctuation were repaired (--as-is turns that off)"
_UNDECODED = "Some bytes are not valid text: name the input's encoding with --encoding."


def translate(
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help="Else, each line of standard input.")
    ] = None,
    model: Annotated[str, Option("--model", metavar="MODEL", help=MODEL_HELP)] = "pretrained",
    langs: Langs = None,
    beam: Beam = DEFAULT_BEAM,
    n_best: Annotated[
        int | None,
        Option(metavar="N", min=1, max=WIDEST_BEAM, help="Show the N best translations."),
    ] = None,
    attention: Annotated[bool, Option("--attention", help="Add the attention map.")] = False,
    layer: Annotated[int | None, Option(metavar="N", min=1, help="The map's layer.")] = None,
    head: Annotated[int | None, Option(metavar="N", min=1, help="The map's head.")] = None,
    as_is: Annotated[bool, Option("--as-is", help="Do not split or repair lines.")] = False,
    as_json: Json = False,
    encoding: Encoding = None,
    precision: PrecisionOption = "fp32",
    device: Device = None,
    threads: Threads = None,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Translate arguments, piped lines, or what you type."""
    piped = not texts and not sys.stdin.isatty()
    if piped:
        widen_pipe(stdin := cast(io.BufferedIOBase, sys.stdin.buffer))
    translator = open_model(model, runs_dir, device, threads, precision)
    translator = translator.directed(langs) if langs else translator
    shape = translator.config.model
    for name, chosen, most in (("layer", layer, shape.decoder_layers), ("head", head, shape.heads)):
        if chosen and chosen > most:
            raise UserError(f"There is no {name} {chosen}. Give --{name} from 1 to {most}.")
    mapped = attention or bool(layer or head)
    printer = _Printer(translator, as_json, mapped, layer, head, ascii_only)

    batches: Iterable[list[str]]
    if piped:
        from engine.text.passages import LONGEST_LINE

        batches = arrived_lines(stdin, LONGEST_LINE, encoding)
    else:
        batches = [texts] if texts else _typed_lines(translator)
    notices = _Notices(numbered=piped)
    for lines in batches:
        for translation in translator.translate_many(lines, beam, as_is=as_is, n_best=n_best):
            printer.show(translation)
            notices.add(translation)
        sys.stdout.flush()
    notices.sum_up()
    if texts and (advice := _advice_on(texts)):
        warn(advice)


def _advice_on(texts: list[str]) -> str | None:
    """For arguments that were probably not meant as one sentence each."""
    if len(texts) == 1 and "." in texts[0][1:-1] and os.path.isfile(texts[0]):  # noqa: PTH113
        return (
            f"That was the file's name. For its lines: attentui translate < {shlex.quote(texts[0])}"
        )
    if len(texts) > 2 and all(re.fullmatch(r"\S+", text) for text in texts):
        unfinished = not any(text[-1] in ".!?" for text in texts[:-1])
        return (
            "Each word was translated alone. Put quotes round a sentence." if unfinished else None
        )
    return None


@dataclass(frozen=True)
class _Printer:
    translator: "Translator"
    as_json: bool
    mapped: bool
    layer: int | None  # from 1, as is the head
    head: int | None
    ascii_only: bool

    def show(self, translation: Translation) -> None:
        if self.as_json:
            say_json(self._record(translation))
            return
        for rank, (text, score) in enumerate(translation.alternatives, 1):
            say(f"{rank:>2}. {score:6.3f}  {text}".rstrip())
        say("" if translation.alternatives else translation.text)  # a blank line ends a list
        for sentence in translation.sentences if self.mapped else []:
            if sentence.target_ids:
                self._draw(self._map(sentence))

    def _draw(self, found: AttentionMap) -> None:
        from tui.render.attention_map import attention_map

        draw(lambda width: attention_map(found, width, ascii_only=self.ascii_only))
        say()

    def _record(self, translation: Translation) -> dict[str, Any]:
        record: dict[str, Any] = {
            "source": translation.source,
            "translation": translation.text,
            "score": round(translation.score, 5),
        }
        if translation.alternatives:
            record["alternatives"] = [
                {"translation": text, "score": round(score, 5)}
                for text, score in translation.alternatives
            ]
        if self.mapped:
            if sum(len(s.source_ids) for s in translation.sentences) > _MOST_TOKENS_IN_A_MAP:
                translation.notices.append(_NO_MAP)
                return record | {"source_words": [], "target_words": [], "attention": []}
            found = self._map(translation)
            record |= {"source_words": found.columns, "target_words": found.rows}
            record["attention"] = found.weights.astype(float).round(6).tolist()
        return record

    def _map(self, of: Translation | Sentence) -> AttentionMap:
        layer, head = (number and number - 1 for number in (self.layer, self.head))
        return self.translator.attention(of, "cross", layer, head)


class _Notices:
    """Tells the user of trouble, but for a big file only of the first few lines of each kind."""

    def __init__(self, numbered: bool) -> None:
        self._numbered, self._line = numbered, 0
        self._lines_by_kind: dict[str, int] = {}

    def add(self, translation: Translation) -> None:
        self._line += 1
        undecoded = self._numbered and "\ufffd" in translation.source
        for notice in [_UNDECODED] * undecoded + translation.notices:
            kind = notice.partition(":")[0].rstrip(".")
            count = self._lines_by_kind[kind] = self._lines_by_kind.get(kind, 0) + 1
            if not self._numbered or count <= _NOTICES_OF_A_KIND:
                sys.stdout.flush()
                warn(f"Line {self._line}: {notice}" if self._numbered else notice)

    def sum_up(self) -> None:
        for kind, count in self._lines_by_kind.items():
            if self._numbered and count > _NOTICES_OF_A_KIND:
                summary = _REPAIRED if kind == "Read as" else kind
                warn(f"And {count - _NOTICES_OF_A_KIND:,} more lines: {summary}.")


def _typed_lines(translator: "Translator") -> Iterator[list[str]]:
    with suppress(ImportError):
        import readline  # noqa: F401 - gives `input` editing and history

    corpus = translator.corpus
    about = f"Trained on {corpus.name}, to step {translator.step}"
    if (origin := translator.metadata.origin) and not translator.step:
        about = f"{origin.name}, licence: {origin.licence or 'not stated'}"
    warn(f"{about}. Type a sentence; Ctrl+D leaves.")
    prompt = printable(f"{corpus.source_language}-{corpus.target_language}> ")
    with suppress(EOFError):
        while True:
            line = input(prompt if sys.stdout.isatty() else "")
            if line.strip() in ("/quit", "/exit"):
                return
            if re.match(r"/[a-z]+( |$)", line.strip()):
                warn("Only /quit works here. For the other /commands, open `attentui`.")
            else:
                yield [line]
    warn("")
