"""What was read from a corpus and what was dropped, drawn for `inspect` and the new-run form."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from engine.corpus import Corpus, Dropped
from engine.corpus.cleaning import MAX_SENTENCE_CHARACTERS
from engine.corpus.facts import KEEPING_JUNK
from engine.corpus.lengths import Histogram, length_histograms
from engine.corpus.records import Junk, Reason
from engine.progress import Progress, silent
from tui.safe_text import printable

_SAMPLES = 3
_JUNK_EXAMPLES = 2
_SAMPLE_CHARACTERS = 100
_SIDE_BY_SIDE_WIDTH = 60
_REASONS = {
    Reason.HEADING: "title or header",
    Reason.MARKUP: "tags rather than sentences",
    Reason.EMPTY: "empty on a side",
    Reason.MALFORMED: "malformed (a separator too many or too few, or a broken record)",
    Reason.OVER_LONG: f"over-long (above {MAX_SENTENCE_CHARACTERS:,} characters)",
    Reason.DUPLICATE: "duplicate",
    Reason.HELD_OUT: "also in the dev or test file",
    Reason.FUZZY: "marked as fuzzy or not yet translated",
    Reason.OBSOLETE: "obsolete",
    Reason.UNTRANSLATED: "untranslated (a copy)",
    Reason.SWAPPED: "with swapped sides",
    Reason.LENGTH_RATIO: "with a wild length ratio",
}


def corpus_report(
    corpus: Corpus, ascii_only: bool, width: int, progress: Progress = silent
) -> RenderableType:
    languages = corpus.source_language, corpus.target_language
    arrow = " -> " if ascii_only else " → "
    title = f"{corpus.name}  {arrow.join(languages)}"
    side_by_side = width >= _SIDE_BY_SIDE_WIDTH
    chart_width = min(48, (width - 3) // 2 if side_by_side else width)
    histograms = length_histograms(corpus.pairs, progress)
    charts = [
        _chart(histogram, language, "#" if ascii_only else "█", chart_width)
        for histogram, language in zip(histograms, languages, strict=True)
    ]
    return Group(
        _text(title, "bold"),
        _labelled(_facts(corpus, arrow, width)),
        Text(),
        _columns([charts]) if side_by_side else Group(*charts),
        Text(),
        _labelled(_samples(corpus)),
    )


def _facts(corpus: Corpus, arrow: str, width: int) -> list[tuple[str, Text]]:
    report = corpus.report
    splits = {"train": corpus.train, "dev": corpus.dev, "test": corpus.test}
    sizes = ", ".join(f"{len(pairs):,} {name}" for name, pairs in splits.items())
    drawn = " and ".join(report.seeded_splits)
    origin = f"{drawn} drawn with a fixed seed" if drawn else "as given"
    facts = [("Format", _text(f"{report.format}; {report.encoding}"))]
    if report.files and report.files != (corpus.name,):
        facts.append(("Files", _text(", ".join(report.files))))
    if report.edition:
        facts.append(("Edition", _text(report.edition)))
    facts.append(("Kept", _text(f"{len(corpus.pairs):,} of {report.read:,} rows")))
    facts.append(("Splits", _text(f"{sizes} ({origin})")))
    name_files = len(report.files) > 2 or len({drop.file for drop in report.dropped}) > 1
    drops = []
    for drop in report.dropped:
        drops.append(_text(_describe(drop, name_files), "yellow"))
        for pair in drop.examples[:_JUNK_EXAMPLES] if isinstance(drop, Junk) else ():
            drops.append(_text("  " + arrow.join(_shorten(s, width // 2 - 11) for s in pair)))
    facts.append(("Dropped", Text("\n").join(drops) if drops else _text("nothing")))
    if any(isinstance(drop, Junk) for drop in report.dropped):
        facts.append(("", _text(KEEPING_JUNK)))
    return facts + [("Note", _text(note, "yellow")) for note in report.notes]


def _describe(drop: Dropped, name_file: bool) -> str:
    file = f" of {drop.file}" if name_file else ""
    return f"{drop.count:,} {_REASONS[drop.reason]}: {drop.where}{file}"


def _chart(histogram: Histogram, language: str, block: str, width: int) -> Text:
    labels = [f"{low}-{high}" if high > low else str(low) for low, high, _ in histogram.bins]
    counts = [count for _, _, count in histogram.bins]
    label_width, count_width = max(map(len, labels)), len(f"{max(counts):,}")
    room = max(1, width - label_width - count_width - 2)
    chart = _text(f"{language}: {histogram.unit} per sentence", "bold")
    for label, count in zip(labels, counts, strict=True):
        bar = block * -(-count * room // max(counts))  # Rounded up, so a lone outlier shows.
        chart = Text.assemble(chart, f"\n{label:>{label_width}} ", (bar, "cyan"), f" {count:,}")
    return chart


def _samples(corpus: Corpus) -> list[tuple[str, Text]]:
    """The first pair, where a missed header would show, and others from further down."""
    positions = sorted({len(corpus.pairs) * i // _SAMPLES for i in range(_SAMPLES)})
    rows = []
    for position in positions:
        source, target = (_shorten(sentence) for sentence in corpus.pairs[position])
        rows += [(corpus.source_language, _text(source))]
        rows += [(corpus.target_language, _text(target, "cyan"))]
    return rows


def _shorten(sentence: str, most: int = _SAMPLE_CHARACTERS) -> str:
    """To `most` cells, of which a Chinese character takes two."""
    return f"{set_cell_size(sentence, most)}..." if cell_len(sentence) > most else sentence


def _labelled(rows: list[tuple[str, Text]]) -> Table:
    return _columns([(_text(label, "dim"), text) for label, text in rows])


def _columns(rows: Sequence[Sequence[Text]]) -> Table:
    table = Table.grid(padding=(0, 2))
    for _ in rows[0]:
        table.add_column(overflow="fold")  # Rich's default cuts with an ellipsis, not in ASCII.
    for row in rows:
        table.add_row(*row)
    return table


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
