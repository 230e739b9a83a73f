"""A grammar of one's own, and the mistakes made in writing one."""

import shutil

import pytest

from engine.corpus import fingerprint, load_corpus
from engine.corpus.synthetic.generate import demo_pairs
from engine.errors import UserError
from engine.system.paths import demo_folder

SMALL = """
[phrases.sentence]
"the {colour} {animal} sleeps." = "el {2} {1} duerme."

[phrases.colour]
black = "negro"
white = "blanco"

[phrases.animal]
cat = "gato"
dog = "perro"
"""


def test_a_small_grammar_gives_all_its_sentences_and_is_called_synthetic(tmp_path):
    (tmp_path / "grammar.toml").write_text(SMALL, "utf-8-sig")
    corpus = load_corpus(str(tmp_path), "es-en")
    assert corpus.synthetic
    assert len(corpus.pairs) == 4
    assert ("El gato negro duerme.", "The black cat sleeps.") in corpus.pairs
    assert load_corpus(str(tmp_path / "grammar.toml"), "es-en").pairs == corpus.pairs


def test_a_copy_of_the_demo_is_the_demo_until_it_is_edited(tmp_path):
    folder = shutil.copytree(demo_folder(), tmp_path / "mine")
    assert fingerprint(str(folder)) == fingerprint("demo")
    edit(folder / "lexicon.toml", "dog perro m", "dog can m")
    assert fingerprint(str(folder)) != fingerprint("demo")
    assert any(" can " in pair.target for pair in demo_pairs(2000, folder=folder))


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("grammar", "\n[phrases.sentence]", "\n[phrases.sentence", r"grammar\.toml: .* line \d+"),
        ("grammar", "\n[phrases.sentence]", "\n[phrase.sentence]", "unknown field `phrase`"),
        ("grammar", '["{1}.", 60]', '["{1}.", "often"]', "Expected `int`"),
        ("grammar", '"{statement}."', '"{statment}."', r"'statment' .* mean 'statement'"),
        ("grammar", '"{statement}."', '"{statement."', "brace without its partner"),
        ("grammar", '["{1}.", 60]', '["{2}.", 60]', r"uses \{2\}.* has 1"),
        ("grammar", '["{1}.", 60]', '["{statement}.", 60]', "by number"),
        ("grammar", '["{1}.", 60]', '["nada.", 60]', r"leaves out \{statement\}"),
        ("grammar", '"{statement}."', '"{sentence}."', "sentence > sentence"),
        ("grammar", '"{statement}."', '"{quality}."', "needs a subject"),
        ("grammar", '"{statement}."', '"{any/dragon}."', r"'dragon' .* \[nouns\]"),
        ("grammar", '"{statement}."', '"{action.future}."', r"'future' .* \[forms\]"),
        ("grammar", '"{statement}."', '"{generic/name}."', "Nothing can fill"),
        ("grammar", '= "cannot"', '= "can not"', "both sides"),
        ("lexicon", "dog perro m", "dog perro", '"dog perro" should read like'),
        ("lexicon", 'ser = "coat size', 'ser = "fur size', r"'fur' .* \[adjectives\]"),
        ("lexicon", "red rojo", "red", '"red" should read like'),
    ],
)
def test_a_mistake_in_a_grammar_is_named(tmp_path, name, old, new, message):
    folder = shutil.copytree(demo_folder(), tmp_path / "mine")
    edit(folder / f"{name}.toml", old, new)
    with pytest.raises(UserError, match=message) as error:
        load_corpus(str(folder))
    assert str(folder) in str(error.value)
    assert len(str(error.value).splitlines()) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SMALL.replace("gato", "león").encode("cp1252"), "not in UTF-8"),
        (SMALL.replace("sleeps", "sleeps " * 20).encode(), "no sentence of 1 to 14 words"),
    ],
)
def test_a_grammar_that_gives_nothing_is_refused(tmp_path, content, message):
    (tmp_path / "grammar.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_corpus(str(tmp_path))
