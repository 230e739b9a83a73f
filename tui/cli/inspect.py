"""`attentui inspect`: what is read from a corpus, what is dropped, and why."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from engine.corpus import Corpus


def inspect(
    data: Annotated[str, typer.Argument(help="demo, tatoeba, multi30k, a file or a folder.")],
    langs: Annotated[str | None, typer.Option(help="The direction, such as en-es.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The files' encoding.")] = None,
    columns: Annotated[str | None, typer.Option(help="Source and target columns.")] = None,
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Print only the pairs, as JSON lines [source, target].")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    ascii_only: Annotated[bool, typer.Option("--ascii", help="Draw in 7-bit ASCII.")] = False,
) -> None:
    """Show what is read from a corpus, what is dropped, and why."""
    from engine.corpus import load_corpus

    corpus = load_corpus(data, langs, encoding=encoding, columns=columns)
    if pairs:
        for pair in corpus.pairs:
            print(json.dumps(pair, ensure_ascii=False))
        if lost := [
            f"{d.count:,} {d.reason}" for d in corpus.report.dropped if d.reason != "heading"
        ]:
            typer.echo(f"Rows left out: {', '.join(lost)}. Drop --pairs to see where.", err=True)
    elif as_json:
        print(json.dumps(_summary(corpus), indent=2))
    else:
        from rich.console import Console

        from tui.corpus_report import corpus_report

        console = Console()
        console.print(corpus_report(corpus, ascii_only, console.width))


def _summary(corpus: "Corpus") -> dict[str, object]:
    from engine.corpus.lengths import length_histograms

    source_lengths, target_lengths = length_histograms(corpus.pairs)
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
