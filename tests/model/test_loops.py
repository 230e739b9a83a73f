"""Loops, true repetitions and the length cap, on a model that says what it is told to."""

from types import SimpleNamespace

import pytest
import torch

import engine
from engine.decoding import search
from engine.text.special_tokens import END

BEAMS = [1, 4, 32]


@pytest.fixture(scope="module")
def bundled():
    return engine.load()


@pytest.fixture
def recite(bundled, monkeypatch):
    """Searches a model that wants to write `wanted`, and whose second choice is to end."""
    tokenizer = bundled.tokenizer

    def run(source, wanted, beam, sure=0.9, ending=0.01, max_length=256, **options):
        [script] = tokenizer.encode_targets([wanted])

        def log_probs(written, _parents):
            size = tokenizer.sizes[1]
            probs = torch.full((len(written), size), (1 - sure - ending) / size)
            probs[:, END] = ending
            for row, (_, *ids) in enumerate(written.tolist()):
                if ids == script[: len(ids)]:
                    probs[row, script[len(ids)]] = sure
            return probs.log()

        decoder = SimpleNamespace(log_probs=log_probs)
        monkeypatch.setattr(search, "IncrementalDecoder", lambda *_: decoder)
        sources = tokenizer.encode_sources([source])
        [[best, *_]] = search.beam_search(
            bundled.model, sources, beam, max_length, tokenizer=tokenizer, **options
        )
        return tokenizer.target.decode(best.ids), best

    return run


@pytest.mark.parametrize("beam", BEAMS)
def test_the_bundled_model_does_not_run_away(bundled, beam):
    lines = [f"The {thing} is round." for thing in ("earth", "world", "ball", "table")]
    for translation in bundled.translate_many(lines, beam):
        assert translation.text.count("round") <= 1
        assert translation.sentences[0].target_ids[-1] == END


@pytest.mark.parametrize("beam", BEAMS)
@pytest.mark.parametrize("source", ["It is round.", "It is round... 1000000 times."])
@pytest.mark.parametrize(
    "copy", [" bien", " round", ", bien", " de la casa de mi padre", "ja", " 我", " y los hijos;"]
)
def test_a_loop_is_stopped_however_sure_the_model_is(recite, source, copy, beam):
    text, best = recite(source, "Es" + copy * 30, beam, sure=0.98)
    assert 1 <= text.count(copy) <= 3 - (copy != "ja" and copy != " 我")
    assert best.ids[-1] == END


@pytest.mark.parametrize(("copy", "most"), [(",", 3), ("?!", 3), (" 7", 10), ("q", 3)])
def test_a_loop_of_symbols_or_letters_is_stopped(recite, copy, most):
    text, _ = recite("It is round.", "Es" + copy * 40, 1, sure=0.98)
    assert 1 <= text.count(copy) <= most


def test_punctuation_does_not_hide_a_loop(recite):
    assert recite("Well.", "Pues bien bien, bien; bien.", 1)[0].count("bien") == 2


def test_a_doubled_word_needs_a_sure_model_or_a_doubled_source(recite):
    assert recite("Very good.", "Es muy muy bueno.", 1)[0] == "Es muy muy bueno."
    assert recite("Very good.", "Es muy muy bueno.", 1, sure=0.4)[0] == "Es muy"
    assert recite("Very, very good.", "Es muy muy bueno.", 1, sure=0.4)[0] == "Es muy muy bueno."


def test_a_loop_that_varies_is_stopped(recite):
    loop = "".join(
        f" y los hijos de la casa {word}" for word in ["que", "no", "es", "un", "con", "por", "su"]
    )
    text, _ = recite("And the sons went.", "Fueron" + loop, 1, sure=0.45)
    assert 1 <= text.count("los hijos") <= 3


@pytest.mark.parametrize("beam", BEAMS)
@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("It is very, very good.", "Es muy, muy bueno."),
        ("No, no, no, no.", "No, no, no, no."),
        ("Holy, holy, holy is he.", "Santo, santo, santo es él."),
        ("I have 1000000000000000000 ants.", "Tengo 1000000000000000000 hormigas."),
        ("I have a billion ants.", "Tengo 1000000000 hormigas."),
        ("I have a billion ants.", "Tengo 1.000.000.000 de hormigas."),
        ("Call 555-555-5555.", "Llama al 555-555-5555."),
        ("7 7 7 7 7", "siete siete siete siete siete"),
        ("Wait…", "Espera..."),
        ("What?????", "¿¿¿¿¿Qué?????"),
        ("Hahahahaha!", "¡Jajajajaja!"),
        ("Shipping", "Schifffahrt"),
        ("我爱你，" * 6, "te quiero mucho, " * 5 + "te quiero mucho."),
        ("a b a c a b a a", "a a a a a b b c"),
        (
            "The US won, the US lost, the US paid, the US left and the US came.",
            ", ".join(
                f"los Estados Unidos {verb}" for verb in ["van", "dan", "son", "ven", "leen"]
            ),
        ),
    ],
)
def test_a_true_repetition_passes(recite, source, wanted, beam):
    assert recite(source, wanted, beam)[0] == wanted


@pytest.mark.parametrize("beam", BEAMS)
def test_a_language_of_many_tokens_is_not_cut(recite, beam):
    wanted = "Большое спасибо за всё, что вы сделали."
    text, best = recite("Thanks for everything.", wanted, beam, sure=0.6)
    assert text == wanted
    assert len(best.ids) > 60


@pytest.mark.parametrize("n_best", [False, True])
def test_a_cut_hypothesis_never_beats_one_that_ended(recite, n_best):
    wanted = "Quiero ir a la casa de mi padre con ella."
    text, best = recite("Go.", wanted, 4, sure=0.6, ending=0.2, max_length=6, n_best=n_best)
    assert best.ids[-1] == END
    assert wanted.startswith(text)
