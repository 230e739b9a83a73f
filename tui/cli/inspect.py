"""`attentui inspect`: what is read from a corpus, what is dropped, and why."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tui.cli.common import Ascii, Columns, Encoding, Json, Langs, progress_bar, say_json, warn

if TYPE_CHECKING:
    from engine.corpus import Corpus


def inspect(
    data: Annotated[
        str, Argument(metavar="DATA", help="demo, tatoeba, multi30k, a file or a folder.")
    ],
    langs: Langs = None,
    encoding: Encoding = None,
    columns: Columns = None,
    pairs: Annotated[
        bool, Option("--pairs", help="Print only the pairs, as JSON lines [source, target].")
    ] = False,
    keep_junk: Annotated[
        bool, Option("--keep-junk", help="Keep copies, swapped sides and wild length ratios.")
    ] = False,
    as_json: Json = False,
    ascii_only: Ascii = False,
) -> None:
    """Show what is read from a corpus, what is dropped, and why."""
    from engine.corpus import load_corpus

    with progress_bar() as progress:
        corpus = load_corpus(data, langs, encoding=encoding, columns=columns, progress=progress)
        corpus = corpus if keep_junk else corpus.without_junk(progress)
    if pairs:
        for pair in corpus.pairs:
            say_json(pair)
        if lost := [drop for drop in corpus.report.dropped if drop.reason != "heading"]:
            counts = ", ".join(f"{drop.count:,} {drop.reason}" for drop in lost)
            warn(f"Rows left out: {counts}. Run without --pairs to see where.")
        for note in corpus.report.notes:
            warn(note)
    elif as_json:
        say_json(_summary(corpus), indent=2)
    else:
        from rich.console import Console

        from tui.render.corpus_report import corpus_report

        console = Console()
        with progress_bar() as progress:
            report = corpus_report(corpus, ascii_only, console.width, progress)
        console.print(report)


def _summary(corpus: "Corpus") -> dict[str, object]:
    from engine.corpus.lengths import length_histograms

    with progress_bar() as progress:
        source_lengths, target_lengths = length_histograms(corpus.pairs, progress)
    return {
        "name": corpus.name,
        "source_language": corpus.source_language,
        "target_language": corpus.target_language,
        "synthetic": corpus.synthetic,
        "kept": len(corpus.pairs),
        "splits": {"train": len(corpus.train), "dev": len(corpus.dev), "test": len(corpus.test)},
        **asdict(corpus.report),
        "lengths": {"source": asdict(source_lengths), "target": asdict(target_lengths)},
    }
