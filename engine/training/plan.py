"""From the settings that were asked for to everything a run needs before its first step."""

import dataclasses

import torch
from msgspec.structs import asdict, replace

from engine.batching.dataset import Dataset
from engine.batching.preparation import HeadStart
from engine.batching.token_cache import CachedCorpus
from engine.config.parsing import merged
from engine.config.presets import fitted, with_preset
from engine.config.schema import Config, Settings
from engine.corpus.facts import CorpusFacts
from engine.corpus.seen import SeenSentences
from engine.errors import UserError
from engine.importers.directions import directed, needs_direction
from engine.model import Transformer, VocabularySizes, build_model, count_parameters
from engine.model.file import Metadata, ModelFile
from engine.progress import Progress, silent
from engine.runs.cache import keep_cached, prune_cache
from engine.runs.folder import Run
from engine.runs.lineage import seen_by, seen_by_run
from engine.runs.registry import find_weights
from engine.runs.writer import RunWriter
from engine.system.files import read_json, write_json
from engine.system.hardware import resolve_hardware
from engine.system.speed import relative_core_speed
from engine.system.trust import read_code
from engine.text.tokenizer import Tokenizer
from engine.training.cooccurrence_init import cooccurrence_init
from engine.training.placement import hardware_on_resume, reserve_device, runs_sharing_cores
from engine.training.ranks import own_rank_info
from engine.training.word_for_word_init import word_for_word_init

_TOKENIZER_SETTINGS = ("tokens", "vocab_size", "min_count", "max_length")
_FREE_IN_FINE_TUNING = ("dropout", "inner_dropout")


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config
    facts: CorpusFacts
    tokenizer: Tokenizer
    start: ModelFile | None = None  # the run's own checkpoint, or the model it is fine-tuning
    inherited: SeenSentences | None = None  # what the model that it fine-tunes was trained on
    code: str = ""  # of the user's own parts

    @property
    def sizes(self) -> VocabularySizes:
        return VocabularySizes(*self.tokenizer.sizes)

    @property
    def parameters(self) -> int:
        return count_parameters(self.config.model, self.sizes, self.code)

    def corpus(self, progress: Progress = silent) -> CachedCorpus:
        """This run's training and dev pairs, the same in every process that has the plan."""
        data = self.config.data
        corpus = CachedCorpus(data, progress, self.inherited)
        self.facts.require_same(corpus.fingerprint, [*data.corpora, *data.dev])
        return corpus

    def metadata(self, step: int) -> Metadata:
        origin = self.start.metadata.origin if self.start else None
        known = Metadata(config=self.config, corpus=self.facts, tokenizer=self.tokenizer, step=step)
        return replace(known, origin=origin, code=self.code)

    def summary(self) -> str:
        model, training = self.config.model, self.config.training
        sentences = training.batch_sentences
        batch = f"{sentences} pairs" if sentences else f"{training.batch_tokens:,} tokens"
        words = f", word dropout {training.word_dropout:g}" if training.word_dropout else ""
        origin = self.start.metadata.origin if self.start else None
        departures = "" if origin else "".join(f"{each}, " for each in model.departures())
        return (
            f"{origin.name if origin else self.config.preset}: d={model.d_model}, "
            f"{model.encoder_layers}+{model.decoder_layers} layers, {departures}"
            f"dropout {model.dropout:g}{words}, {batch} a step, "
            f"{training.optimizer}, {training.schedule} schedule, warm-up {training.warmup}"
        )

    def new_model(self, dataset: Dataset) -> Transformer:
        torch.manual_seed(self.config.training.seed)
        if self.start:
            return ModelFile(self.metadata(0), self.start.tensors, self.start.path).model()
        model = build_model(self.config.model, self.sizes, self.code)
        if self.config.training.word_alignment_start:
            cooccurrence_init(model, dataset)
            word_for_word_init(model)
        return model


def make_plan(
    settings: Settings,
    progress: Progress = silent,
    sharing: int = 1,
    run: Run | None = None,
    head_start: HeadStart | None = None,
) -> tuple[Plan, CachedCorpus]:
    """`sharing` counts the runs that will use this machine's cores, this one included.

    The corpus stays in the cache for as long as `run` exists.
    """
    start = inherited = None
    if settings.get("init"):
        weights = find_weights(settings["init"])
        start, inherited = ModelFile.load(weights), seen_by(weights, progress)
        settings = _with_inherited(settings, start.metadata.config)
    asked = Config.of(with_preset(settings))
    ranks = own_rank_info()
    hardware = resolve_hardware(asked.hardware, sharing * ranks.local_world_size)
    corpus = CachedCorpus(asked.data, progress, inherited, head_start)
    if run:
        keep_cached(corpus.folder, run)
    facts = corpus.facts()
    published = bool(start and start.metadata.origin)
    timed = asked.training.minutes and hardware.device == "cpu"
    speed = relative_core_speed(hardware.precision) if timed else 1.0
    chosen = fitted(settings, facts, hardware, ranks.world_size, published, facts.synthetic, speed)
    config = Config.of(chosen | asdict(hardware))
    corpus.config = config.data
    if published and config.data.augment:
        raise UserError("A published model keeps its own conventions: set augment=false.")
    if start is None or inherited is None:
        code = _code(config, run)
        return Plan(config, facts, corpus.tokenizer(config.data), code=code), corpus

    languages = facts.source_language, facts.target_language
    parent = directed(start.metadata, languages, learning=True)
    if needs_direction(parent):
        raise UserError(f"{parent.corpus.name} knows many languages. Name the pair with --langs.")
    notes = _fine_tuning_notes(parent, inherited, facts)
    if parent.tokenizer.is_published:
        tokenizer, notes = parent.tokenizer, notes + corpus.unknown_characters(parent.tokenizer)
    else:
        tokenizer = corpus.tokenizer(config.data).added_to(parent.tokenizer)
    facts = replace(facts, notes=[*facts.notes, *notes])
    return Plan(config, facts, tokenizer, start, inherited, parent.code), corpus


def _code(config: Config, run: Run | None) -> str:
    """A run's own copy, so that later edits of the user's file do not reach it."""
    if not config.model.parts:
        return ""
    return read_code(run.code_file if run else config.model.parts)


def plan_for_run(
    writer: RunWriter, progress: Progress, head_start: HeadStart | None = None
) -> tuple[Plan, CachedCorpus]:
    """A new run's plan, written into its folder, or the plan that is there already."""
    run = writer.run
    checkpoint = _checkpoint(run)
    if known := _known_plan(run, checkpoint):
        hardware = hardware_on_resume(writer, known.config.hardware)
        plan = dataclasses.replace(known, config=replace(known.config, hardware=hardware))
        corpus = plan.corpus(progress)
        keep_cached(corpus.folder, run)
        seen = seen_by_run(run, progress)
        if (facts := corpus.facts()).train_pairs != plan.facts.train_pairs:
            plan = dataclasses.replace(plan, facts=facts)  # an upgrade has changed what is left out
    else:
        settings = run.settings() | {"device": reserve_device(writer)}
        plan, corpus = make_plan(settings, progress, runs_sharing_cores(run), run, head_start)
        seen = plan.inherited or SeenSentences.of([])
    seen |= corpus.training_sentences()

    run = writer.run  # asked again, since the folder may have gone while the corpus was read
    if plan.inherited:
        plan.inherited.save(run.inherited_file)
    if plan.code and not run.code_file.exists():
        run.code_file.write_text(plan.code, "utf-8")
    seen.save(run.seen_file)
    write_json(run.tokenizer_file, plan.tokenizer)
    write_json(run.corpus_file, plan.facts)
    write_json(run.config_file, plan.config.flat())
    corpus.dataset(plan.tokenizer, plan.config.data.max_length)  # so that its size is counted
    prune_cache()
    return plan, corpus


def _fine_tuning_notes(parent: Metadata, inherited: SeenSentences, facts: CorpusFacts) -> list[str]:
    notes = []
    if mismatch := parent.corpus.direction_differs(facts.source_language, facts.target_language):
        notes.append(f"The starting model {mismatch} Choose a direction with --langs.")
    if not inherited.complete and not parent.origin:
        notes.append(
            "Not all that the starting model was trained on is known (an export keeps no record), "
            "so it may have seen some of the dev and test pairs."
        )
    return notes


def _checkpoint(run: Run) -> ModelFile | None:
    last, best = run.weights_file("last"), run.weights_file("best")
    remedy = f"A new run can start from its best weights: --init {best}"
    if not last.exists():
        if best.exists():
            raise UserError(f"{last} is missing.\n{remedy}")
        return None
    try:
        return ModelFile.load(last, with_trainer=True)
    except UserError as error:
        if best.exists():
            raise UserError(f"{error}\n{remedy}") from error
        raise


def _known_plan(run: Run, checkpoint: ModelFile | None) -> Plan | None:
    """None for a run that has never got as far as a plan."""
    inherited = SeenSentences.load(run.inherited_file)
    if checkpoint:
        saved = checkpoint.metadata
        config = Config.of(merged(saved.config.flat(), run.settings()))
        return Plan(config, saved.corpus, saved.tokenizer, checkpoint, inherited, saved.code)
    tokenizer, facts = read_json(run.tokenizer_file, Tokenizer), run.corpus()
    if not (run.config_file.exists() and tokenizer and facts):
        return None
    config = Config.of(run.settings())
    init = config.training.init
    start = ModelFile.load(find_weights(init)) if init else None
    return Plan(config, facts, tokenizer, start, inherited, _code(config, run))


def _with_inherited(settings: Settings, parent: Config) -> Settings:
    inherited = {name: getattr(parent.data, name) for name in _TOKENIZER_SETTINGS}
    inherited |= {k: v for k, v in asdict(parent.model).items() if k not in _FREE_IN_FINE_TUNING}
    for name, value in inherited.items():
        if settings.get(name, value) != value:
            raise UserError(f"The model given to --init has {name}={value}, which cannot change.")
    return settings | inherited | {"word_alignment_start": parent.training.word_alignment_start}
