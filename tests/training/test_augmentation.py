import re
from random import Random

import numpy as np
import pytest

import engine
from engine.batching.alignments import shared_spans
from engine.batching.augmentation import Augmenter
from engine.batching.made_up import NameMaker, made_up_number, script
from engine.corpus import load_corpus
from engine.errors import UserError
from engine.runs.history import HistoryReader
from engine.text.passages import in_place_of, read_passage
from engine.text.protected import STAND_INS
from engine.text.truecaser import Truecaser
from engine.training.plan import make_plan

TINY = {"preset": "tiny", "threads": 1, "device": "cpu", "precision": "fp32"}
OPENINGS = [
    ("Tom says:", "Tom dice:"),
    ("In London,", "En Londres,"),
    ("On day 12,", "El día 12,"),
    ("", ""),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "pairs.en-es.tsv"
    pairs = zip(load_corpus("demo").train[:1200], OPENINGS * 300, strict=True)
    path.write_text("".join(f"{a} {s}\t{b} {t}\n" for (s, t), (a, b) in pairs), "utf-8")
    return str(path)


def batches(data, steps, seed=1, **settings):
    plan, corpus = make_plan(TINY | {"data": data} | settings)
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    augmenter, decode = Augmenter(dataset, dataset.alignments, seed), plan.tokenizer.source.decode
    for step in steps:
        batch = augmenter(np.arange(100), step)
        assert max(*batch.source.lengths, *batch.target.lengths) <= plan.config.data.max_length
        yield [(decode(batch.source[i]), decode(batch.target[i])) for i in range(len(batch))]


@pytest.mark.parametrize(
    ("source", "target", "shared"),
    [
        ("No, Tom  is in London.", "No, ¿Tom está en Londres?", ["Tom"]),
        ("Ann has 1,000 or 25 B2s.", "Anna tiene 1.000 o 25 B2s.", ["25", "B2s"]),
        ("Tom and Tom", "Tom", []),
        ("I gave Ken 30 yen.", "我给了Ken30日元。", []),
        ("Ken is 30.", "Ken今年30岁。", ["Ken", "30"]),
        ("Иван здесь.", "Тут Иван.", ["Иван"]),
        ("राम यहाँ है", "राम इथे आहे", ["राम"]),
        ("Use --All with %s", "Usa %s con --All", ["--All", "%s"]),
    ],
)
def test_a_span_is_shared_if_both_sides_spell_it_alike_once(source, target, shared):
    spans = list(shared_spans([(source, target)], Truecaser(["no"])))
    assert [" ".join(source.split())[s : s + n] for _, _, n, s, _ in spans] == shared
    assert [target[t : t + n] for _, _, n, _, t in spans] == shared


def test_what_is_made_up_keeps_to_its_script():
    random, name = Random(0), NameMaker(["▁the", "ing", "a", "▁дом", "ов", "и", "к"])
    for _ in range(50):
        assert set(map(script, filter(str.isalpha, name(random, "Иван")))) == {"CYRILLIC"}
        assert re.fullmatch("[١-٩][٠-٩]٫[٠-٩]", made_up_number(random, "١٢٫٥"))


def test_a_batch_depends_on_the_seed_and_step_alone(data):
    *_, before, walked = batches(data, [1, 2, 3])
    assert [walked] == list(batches(data, [3])) != list(batches(data, [3], seed=2))
    assert walked != before


def test_both_sides_get_the_same_new_names_numbers_and_stand_ins(data):
    pairs = [pair for batch in batches(data, range(1, 30)) for pair in batch]
    names, copied = set(), 0
    for source, target in pairs:
        for pattern in (r"\d+", f"[{''.join(STAND_INS)}]"):
            assert sorted(re.findall(pattern, source)) == sorted(re.findall(pattern, target))
        if name := re.match(r"([A-Z]\w+) says:", source):
            names.add(name[1])
            copied += target.startswith(name[1])
        assert "London" not in target
    assert copied > len(names) > 50 and "Tom" in names
    assert {("book", "libro"), ("cheese", "queso"), ("red", "rojo"), ("today", "hoy")} & set(pairs)
    assert any(source.islower() and " " in source and target[-1] == "." for source, target in pairs)


def test_no_rewritten_pair_is_longer_than_the_model_takes(data):
    assert all(batches(data, range(1, 20), max_length=14))


def test_only_real_corpora_and_fitted_recipes_are_augmented(data):
    def augmented(**settings):
        return make_plan({"data": data, "steps": 1} | settings)[0].config.data.augment

    assert augmented() and augmented(preset="tiny") and augmented(init="pretrained")
    assert not (augmented(augment=False) or augmented(data="demo") or augmented(preset="notebook"))
    with pytest.raises(UserError, match="augment=false"):
        augmented(preset="notebook", augment=True)


def test_an_augmented_run_resumes_exactly_and_reads_what_is_typed(data):
    recipe = TINY | {"schedule": "constant", "warmup": 2, "vocab_size": 500, "muon_lr": 0.02}
    straight = engine.train(data, steps=12, **recipe)
    resumed = engine.resume(engine.train(data, steps=6, **recipe), steps=6)
    assert np.array_equal(*(HistoryReader(run).read().loss for run in (straight, resumed)))

    translator = engine.load(straight)
    [hasty], notices = translator.read("where is the book")
    assert (hasty.text, notices) == ("where is the book", [])
    assert translator.read("WHERE IS THE BOOK").parts[0].text.endswith(" is the book")
    [part] = translator.read("Want a@b.org").parts
    assert translator.tokenizer.source.decode(part.ids) == f"want {STAND_INS[0]}"


def test_the_parts_of_a_long_sentence_are_joined_as_one(data):
    tokenizer = make_plan(TINY | {"data": data})[0].tokenizer
    clause = "I want to buy the red book for you today"
    parts, [notice] = read_passage(f"{clause}, and {clause}.", tokenizer, 256)
    assert "in parts" in notice
    assert [in_place_of(part, "Lo quiero.", tokenizer) for part in parts] == [
        "Lo quiero,",
        "lo quiero.",
    ]
