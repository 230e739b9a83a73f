"""Fine-tuning published models: speed beside `transformers`, and what five minutes gain."""

import json
import shutil
import time
from unittest.mock import patch

import torch
from harness import report

import engine
from engine.corpus import load_corpus
from engine.runs.history import HistoryReader
from engine.system.machine import usable_cores

T5 = "google-t5/t5-small"
STEPS = 16


def fine_tuning_speed(bench):
    """Target tokens a second on Multi30k. The peer gets bf16, fused AdamW and its best batches."""
    pairs = load_corpus(str(bench.corpora / "multi30k"), "en-de").train
    for name, model, prefix in (
        ("t5-small", T5, "translate English to German: "),
        ("OPUS-MT's size", _random_opus(bench), ""),
    ):
        if model is None:
            continue
        with patch.dict("os.environ", bench.environment()):
            run = engine.train(
                bench.corpora / "multi30k",
                init=f"hf:{T5}" if model == T5 else model,
                **{"langs": "en-de", "steps": STEPS, "evaluate": "end", "dev_pairs": 1},
            )
        seconds = HistoryReader(run).read().seconds
        tokens = sum(step["tokens"] for step in bench.metrics(run.name)[STEPS // 2 :])
        ours = tokens / (seconds[-1] - seconds[STEPS // 2 - 1])
        for order, ordered in (("shuffled", False), ("sorted by length", True)):
            theirs = _peer_tokens_per_second(model, prefix, pairs, ordered)
            figure = f"{ours:,.0f} against {theirs:,.0f}: {ours / theirs:.1f}x"
            report(f"Tokens/s, {name}, the peer's batches {order}", figure, "4x")


def fine_tuning_gain(bench):
    """Test BLEU of t5-small on Multi30k en-de, before and after five minutes with no settings."""
    data, model = bench.corpora / "multi30k", f"hf:{T5}"
    bench.train(
        "tuned", "--init", model, "--minutes", 5 * bench.minutes_factor, data=data, langs="en-de"
    )
    before, after = (bench.bleu(m, "--data", data, "--beam", 1) for m in (model, "tuned"))
    report("Greedy BLEU", f"{before:.1f}, then {after:.1f}", "7 more")


def _random_opus(bench):
    """The config and tokenizer of opus-mt-en-mg, if they are beside the corpora."""
    import transformers

    real, folder = bench.corpora.parent / "published-models/opus-mt-en-mg", bench.scratch / "opus"
    if not real.is_dir():
        return None
    shutil.copytree(real, folder, copy_function=shutil.copyfile)
    transformers.MarianMTModel(transformers.MarianConfig.from_pretrained(real)).save_pretrained(
        folder
    )
    (folder / "tokenizer_config.json").write_text(json.dumps({}))
    return str(folder)


def _peer_tokens_per_second(name, prefix, pairs, ordered):
    import transformers

    torch.set_num_threads(usable_cores())
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).train()
    for module in model.modules():  # as in our recipe for a single epoch
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        elif isinstance(getattr(module, "dropout", None), float):
            module.dropout = 0.0
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    pairs = sorted(pairs[:3200], key=lambda pair: len(pair[1])) if ordered else pairs[:3200]
    tokens = seconds = 0
    for start in (1600, 336, 1136, 1936, 2736):
        sources, targets = zip(*pairs[start : start + 128], strict=True)  # as many as ours
        started = time.perf_counter()
        batch = tokenizer(
            [prefix + each for each in sources],
            text_target=targets,
            padding=True,
            return_tensors="pt",
        )
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        with torch.autocast("cpu", torch.bfloat16):
            model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if start != 1600:  # the first step makes the optimizer's state
            tokens += int((batch["labels"] >= 0).sum())
            seconds += time.perf_counter() - started
    return tokens / seconds
