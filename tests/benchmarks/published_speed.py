"""Published models: against `transformers` and bare CTranslate2, text in and text out."""

import gzip
import shutil
import statistics
import time
from functools import partial
from unittest.mock import patch

import ctranslate2
import sacrebleu
import torch
from harness import report

import engine
from engine.export import export
from engine.system.machine import usable_cores

T5 = "google-t5/t5-small"
SCRIPT_LENGTH = 16  # tokens in every translation by the random model, as in Multi30k's


def published(bench):
    """The real t5-small, and a model of OPUS-MT's size with random weights, on Multi30k."""
    sources, references = (
        gzip.decompress((bench.corpora / f"multi30k/test_2016_flickr.{side}.gz").read_bytes())
        .decode()
        .splitlines()
        for side in ("en", "de")
    )
    compare(bench, "t5-small", f"hf:{T5}", sources, references)
    compare(bench, "OPUS-MT's size", str(random_opus(bench)), sources[:400])


def compare(bench, title, model, sources, references=None):
    print(f"{title}, {len(sources):,} sentences")
    cores, few = usable_cores(), sources[:10]
    torch.set_num_threads(cores)
    with patch.dict("os.environ", bench.environment()):
        fp32, int8 = (engine.load(model, precision=each) for each in ("fp32", "int8"))
        folder = export(model, "ctranslate2", bench.scratch / "published-ctranslate2")
        peer = transformers_peer(model.removeprefix("hf:"), fp32)
        bare = [ctranslate2_peer(folder, fp32, count, cores // count) for count in {1, cores}]
        ours, ours_int8 = (partial(_texts, each) for each in (fp32, int8))
        for warm_up in (ours, ours_int8, peer, *bare):
            warm_up(sources[:150] if warm_up is ours_int8 else few, 1)
        int8.model  # noqa: B018 - loaded now, as the others are, for the lines that loop

        seconds, outputs = _timed(ours, sources, 1)
        best, theirs = min(_timed(peer, sources, 1, batch) for batch in (64, 128))
        _rates("A file, greedy, against transformers", len(sources), seconds, best, "3x")
        same = statistics.mean(a == b for a, b in zip(outputs, theirs, strict=True))
        report("  Translations that are identical", f"{same:.1%}", "99%")

        mine, best = _medians([ours, peer], few)
        figure = f"{mine * 1e3:.0f} ms against {best * 1e3:.0f} ms: {mine / best:.2f} of the time"
        report("  One sentence, beam 4, against transformers", figure, "0.33")

        seconds, rough = min(_timed(ours_int8, sources, 1) for _ in range(2))
        best, _ = min(_timed(each, sources, 1, batch) for each in bare for batch in (64, 128))
        _rates("A file, greedy, int8 against bare CTranslate2", len(sources), seconds, best, "0.9x")
        mine, *others = _medians([ours_int8, *bare], few)
        figure = f"{mine * 1e3:.0f} ms against {min(others) * 1e3:.0f} ms"
        report("  One sentence, beam 4, int8", f"{figure}: {min(others) / mine:.2f}x", "0.9x")
    if references:
        exact, rounded = (sacrebleu.corpus_bleu(o, [references]).score for o in (outputs, rough))
        report("  BLEU, int8 against fp32", f"{rounded:.2f} against {exact:.2f}", "within 0.5")
    for precision in ("fp32", "int8"):
        command = "translate", "--model", model, "--precision", precision, sources[0]
        seconds = min(bench.attentui(*command).seconds for _ in range(2))
        report(f"  A second start to its first translation, {precision}", f"{seconds:.2f} s", "2 s")


def transformers_peer(name, ours):
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    prefix = "translate English to German: " if ours.tokenizer.source_prefix else ""
    longest = 128 if prefix else SCRIPT_LENGTH

    @torch.inference_mode()
    def translate(texts, beam, batch=64):
        prompts = [prefix + text for text in texts]
        lengths = list(map(len, tokenizer(prompts).input_ids))
        order, found = sorted(range(len(texts)), key=lengths.__getitem__), {}
        for start in range(0, len(order), batch):
            chosen = order[start : start + batch]
            given = tokenizer([prompts[i] for i in chosen], return_tensors="pt", padding=True)
            ids = model.generate(
                **given, num_beams=beam, max_new_tokens=longest, early_stopping=True
            )
            found |= zip(chosen, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
        return [found[index] for index in range(len(texts))]

    return translate


def ctranslate2_peer(folder, ours, side_by_side, within):
    """With no scores, no splitting into sentences, and no care for loops."""
    peer = ctranslate2.Translator(
        str(folder), compute_type="int8", inter_threads=side_by_side, intra_threads=within
    )
    source, target = ours.tokenizer.source, ours.tokenizer.target

    def translate(texts, beam, batch=64):
        encoded = ours.tokenizer.encode_sources(texts)
        pieces = [[source.pieces[i] for i in ids[:-1]] for ids in encoded]
        cap = 2 * max(map(len, encoded)) + 10
        results = peer.translate_batch(
            pieces, beam_size=beam, max_batch_size=batch, max_decoding_length=cap
        )
        return [target.decode([target.ids.get(p, 0) for p in r.hypotheses[0]]) for r in results]

    return translate


@torch.no_grad()
def random_opus(bench):
    """Random weights never end a sentence, so its output map is set to recite a script.

    Each place offers four tokens, nearly as likely, so that a beam stays full.
    """
    import transformers

    folder = bench.scratch / "random-opus"
    shutil.copytree(bench.corpora.parent / "published-models/opus-mt-en-mg", folder)
    config = transformers.AutoConfig.from_pretrained(folder)
    config.init_std, config.tie_word_embeddings = 0.005, False
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    script = 1000 + torch.arange(4 * (SCRIPT_LENGTH - 1)).view(-1, 4)
    table = model.model.decoder.embed_tokens.weight
    table[script] = torch.randn(len(script), 1, config.d_model) / config.d_model**0.5
    for other in (model.model.shared, model.model.encoder.embed_tokens):
        other.weight.copy_(table)
    fed = torch.tensor([[config.decoder_start_token_id, *script[:, 0]]])
    states = model.model(script[None, :, 0], decoder_input_ids=fed).last_hidden_state[0]
    detectors = states.pinverse().T  # each is 1 at its own place, and 0 at the others
    logits = torch.tensor([30, 29.5, 29.4, 29.3])
    model.lm_head.weight[script] = detectors[:-1, None] * logits[:, None]
    model.lm_head.weight[config.eos_token_id] = detectors[-1] * 30
    model.save_pretrained(folder)
    return folder


def _texts(translator, texts, beam):
    return [translation.text for translation in translator.translate_many(texts, beam)]


def _timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def _medians(rivals, texts):
    times = [[_timed(rival, [text], 4)[0] for rival in rivals] for text in texts]
    return map(statistics.median, zip(*times, strict=True))


def _rates(what, count, mine, theirs, target):
    figure = f"{count / mine:,.0f} against {count / theirs:,.0f} a second: {theirs / mine:.2f}x"
    report(f"  {what}", figure, target)
