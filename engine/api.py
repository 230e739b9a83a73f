"""Train and load models from Python. docs/api.md has examples."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.config.parsing import checked
from engine.decoding.results import Precision
from engine.errors import UserError
from engine.runs import Run, create_run, delete, open_run
from engine.runs.cache import prune_cache
from engine.runs.control import claim
from engine.runs.writer import OnStatus
from engine.system.paths import PRETRAINED
from engine.system.trust import trusting_code
from engine.training.worker import work

if TYPE_CHECKING:
    from engine.decoding.translator import Translator


def train(
    data: str | Path | Sequence[str | Path] = "demo",
    *,
    name: str | None = None,
    runs_dir: str | Path | None = None,
    on_progress: OnStatus | None = None,
    trust_code: bool = False,
    **settings: Any,
) -> Run:
    """Train a new run in this process, and return it when it has finished or been stopped.

    `settings` are those of `attentui train --set`. `on_progress` is called with the run's Status
    a few times a second.
    """
    run = create_run({"data": data, **settings}, name, runs_dir)
    try:
        with trusting_code(trust_code):
            work(run, claim(run), on_progress)
    except UserError:
        if run.never_began():  # nothing is lost, and the corrected call can have the name
            delete(run)
        raise
    return run


def resume(
    run: Run | str | Path,
    *,
    runs_dir: str | Path | None = None,
    on_progress: OnStatus | None = None,
    trust_code: bool = False,
    **changes: Any,
) -> Run:
    """Go on training in this process. `minutes`, `epochs` or `steps` give it that much more."""
    run = run if isinstance(run, Run) else open_run(run, runs_dir)
    with trusting_code(trust_code):
        work(run, claim(run, changes), on_progress)
    return run


def load(
    model: Run | str | Path = PRETRAINED,
    *,
    runs_dir: str | Path | None = None,
    device: str = "cpu",
    langs: str | None = None,
    precision: Precision = "fp32",
    trust_code: bool = False,
) -> "Translator":
    """Open a run, an exported or published model, or the bundled English-Spanish one.

    `langs`, such as "en-de", picks the direction of a model that knows several. With
    `precision="int8"`, CTranslate2 does the searching.
    """
    checked({"device": str(device)})
    from engine.decoding.translator import Translator

    if precision == "fp32":
        from engine.system.hardware import keep_freed_memory

        keep_freed_memory()
    where = model.path if isinstance(model, Run) else model
    with trusting_code(trust_code):
        translator = Translator.load(where, runs_dir, str(device), precision=precision)
    return translator.directed(langs) if langs else translator


def resolve(
    settings: Mapping[str, Any],
    runs_dir: str | Path | None = None,
    on_note: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Every setting that a run would get here, and its number of `parameters`. Trains nothing.

    `on_note` is called with each warning that the run would give about its device or corpus.
    """
    from engine.runs.registry import located
    from engine.system.cards import device_notice
    from engine.training.plan import make_plan

    try:
        plan, _ = make_plan(located(settings, runs_dir))
    finally:
        prune_cache()  # no run has claimed what was just cached
    if on_note:
        for note in filter(None, [device_notice(settings), *plan.facts.notes]):
            on_note(note)
    source, target = plan.sizes
    sizes = {"source_vocabulary": source, "target_vocabulary": target}
    return plan.config.flat() | sizes | {"parameters": plan.parameters}
