import numpy as np
import pytest

import engine
from engine.analysis.evaluation import compare, evaluate, mean_loss
from engine.analysis.what_if import forced, n_best
from engine.corpus import load_corpus
from engine.decoding.results import ATTENTION_KINDS, Head
from engine.decoding.search import beam_search
from engine.decoding.xray import attention_modules, switched_off
from engine.errors import UserError


@pytest.fixture
def translator(trained, arch):
    return engine.load(trained(arch))


@pytest.fixture(scope="module")
def held_out():
    return load_corpus("demo").test[:60]


def test_training_lowers_the_held_out_loss_far_below_chance(translator, held_out):
    assert mean_loss(translator, held_out) < np.log(translator.model.sizes.target) / 2


def test_a_beams_attention_equals_its_teacher_forced_map(translator):
    sentence = translator.translate("I want to buy a red car.", beam=4).sentences[0]
    steps = []
    module = attention_modules(translator.model, "cross")[-1]
    with module.register_forward_hook(lambda _m, _i, output: steps.append(output[1].numpy())):
        [[best]] = beam_search(
            translator.model, [sentence.source_ids], 4, 256, tokenizer=translator.tokenizer
        )
    assert best.ids == sentence.target_ids
    weights = translator.xray(sentence).attention["cross"][-1].weights  # (H, T, S)
    for position in range(len(best.ids)):  # at each step, one of the beam was the winner's ancestor
        gaps = np.abs(steps[position] - weights[:, position, None]).max(axis=(1, 2, 3))
        assert gaps.min() < 1e-5


def check_every_head(translator, text):
    xray = translator.xray(translator.translate(text).sentences[0])
    for kind in ATTENTION_KINDS:
        assert len(xray.attention[kind]) == 2
        for layer in xray.attention[kind]:
            assert layer.weights.shape == (2, len(layer.rows.tokens), len(layer.columns.tokens))
            scores = np.einsum("hqk,hqsk->hqs", layer.query, layer.key) / layer.key.shape[-1] ** 0.5
            expected = np.exp(scores - scores.max(-1, keepdims=True)) * layer.visible
            expected /= expected.sum(-1, keepdims=True)
            np.testing.assert_allclose(layer.weights, expected, atol=1e-4)
            np.testing.assert_allclose(layer.word_map().weights.sum(axis=1), 1, atol=1e-5)


def test_every_heads_weights_follow_from_its_queries_and_keys(translator):
    check_every_head(translator, "The cat doesn't eat fish.")


def test_a_map_has_whole_words_on_both_axes(translator):
    translation = translator.translate("Xylophones aren't red. Where is the station?")
    seen = translator.attention(translation)
    assert seen.columns == "Xylophones aren't red . Where is the station ?".split()  # noqa: SIM905
    assert "".join(seen.rows) == translation.text.replace(" ", "")
    np.testing.assert_allclose(seen.weights.sum(axis=1), 1, atol=1e-5)
    with pytest.raises(UserError, match="no layer 3"):
        translator.attention(translation, layer=2)


def test_switching_heads_off_lasts_only_inside_the_block(translator):
    one, other = "I want the red book.", "We eat a big fish."
    before = translator.translate(one)
    with switched_off(translator.model, [Head("cross", i, j) for i in (0, 1) for j in (0, 1)]):
        assert forced(translator, one, "Como.").score == forced(translator, other, "Como.").score
    assert translator.translate(one) == before


def test_forcing_the_models_own_translation_gives_its_score(translator):
    [best, *_] = n_best(translator, translator.translate("I want the red book.").sentences[0])
    assert forced(translator, best.source, best.text).score == pytest.approx(best.score, abs=1e-4)


def test_hasty_typing_is_read_as_the_corpus_would_write_it(translator):
    lines = ["where is the station", "i don’t want the book", "I want the red book"]
    read = [translation.sentences[0].source for translation in translator.translate_many(lines)]
    assert read == ["Where is the station?", "I don't want the book.", "I want the red book."]


def test_a_repair_is_shown_and_as_is_makes_none(translator):
    assert translator.translate("where is the station").notices == [
        "Read as: Where is the station?"
    ]
    assert translator.translate("Where is the station?").notices == []
    lines = ["where is the station. i eat", "42", "", "red " * 300]
    hasty, number, blank, long = translator.translate_many(lines, as_is=True)
    [sentence] = hasty.sentences
    assert sentence.source == lines[0] and not hasty.notices
    assert translator.tokenizer.source.decode(sentence.source_ids) == lines[0]
    assert number.sentences[0].target_ids and not blank.sentences
    assert not long.text and "Not translated" in long.notices[0]


def test_the_bundled_model_asks_no_question_of_its_own_and_keeps_a_price():
    lines = ["Hello", "Could not open %s: %s", "It costs 1.50 dollars."]
    hello, error, price = engine.load("pretrained").translate_many(lines)
    assert "?" not in hello.text + error.text
    assert price.text in ("Cuesta 1.50 dólares.", "Cuesta 1,50 dólares.")


def test_odd_lines_each_get_one_answer(translator):
    lines = ["", "  ", "😀", "J", "red " * 200, "x" * 3000, "x" * 100_001, "a\nb\udc80"]
    blank, spaces, emoji, letter, long, word, huge, broken = translator.translate_many(lines, 1)
    assert (blank.text, spaces.text, emoji.text, huge.text) == ("", "", "😀", "")
    assert letter.text and "\n" not in broken.text
    assert " ".join(sentence.source for sentence in long.sentences).lower().count("red") == 200
    assert all(any("in parts" in notice for notice in each.notices) for each in (long, word))
    assert "over 100,000 characters" in huge.notices[0]


def test_unfamiliar_words_are_named(translator):
    assert (
        "quantum, chromodynamics"
        in translator.translate("I like quantum chromodynamics.").notices[0]
    )
    assert not any("knows" in note for note in translator.translate("I like the book.").notices)


def test_only_a_real_difference_is_significant(trained, held_out):
    translator = engine.load(trained("preln"))
    sound = evaluate(translator, held_out, beam=1)
    with switched_off(translator.model, [Head("cross", i, j) for i in (0, 1) for j in (0, 1)]):
        blind = evaluate(translator, held_out, beam=1)
    assert not compare(sound, sound).significant
    assert compare(blind, sound).significant and compare(blind, sound).bleu_difference > 0


def test_dlstudio_trains_translates_and_names_its_limits(arch):
    run = engine.train(
        preset="dlstudio-laptop", arch=arch, d_model=8, d_ff=16, steps=2, dev_pairs=3
    )
    translator = engine.load(run)
    check_every_head(translator, "I want the red book.")
    assert "vocabulary: zyzzyva" in translator.translate("I want a zyzzyva").notices[0]
    nine_words = translator.translate("I want to buy a red car for you")
    assert len(nine_words.sentences) == 2 and "in parts" in nine_words.notices[0]


def test_wrong_arguments_are_named(translator):
    with pytest.raises(TypeError, match="list"):
        translator.translate_many("Hi there")
    with pytest.raises(TypeError, match="one string"):
        translator.translate(["Hi"])
    with pytest.raises(UserError, match="encoder, decoder, cross"):
        translator.attention(translator.translate("I eat."), kind="self")


def test_the_bundled_models_map_links_each_word_to_its_source():
    bundled = engine.load("pretrained")
    seen = bundled.attention(bundled.translate("My sister bought a red car yesterday."))
    links = {
        row: seen.columns[each.argmax()] for row, each in zip(seen.rows, seen.weights, strict=True)
    }
    assert (links["hermana"], links["compró"], links["rojo"]) == ("sister", "bought", "red")
