import pytest

import engine
from engine.text.truecaser import Truecaser


def learned(*sentences):
    """From five different versions of each sentence, which makes its words common."""
    return Truecaser.learn([s.replace("#", str(n)) for s in sentences for n in range(5)])


NEWS = learned(
    "Where is Ana's # car?",
    "The boy and I live in Lima #.",
    "The US sent # in May.",
    "Could you open the # files?",
    "We help Tom # and select a Rose.",
    "It is a rose #.",
    "Hello #?",
)


@pytest.fixture(scope="module", params=["new", "released"])
def truecaser(request):
    return NEWS if request.param == "new" else engine.load("pretrained").tokenizer.truecaser


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("where is tom", "Where is Tom?"),
        ("WHERE IS TOM, NASA?", "Where is Tom, NASA?"),
        ("the boy and i", "The boy and I."),
        ("could you help us", "Could you help us?"),
        ("we may select a rose", "We may select a rose."),
        ("I LIVE IN THE US", "I live in the US."),
        ("hello", "Hello."),
        ("could not open the files", "Could not open the files."),
        ("iPhone is here.", None),
        ("SELECT", None),
        ("Could not open %s: %s", None),
        ("The tom is RED!", None),
        ("tom@example.org/tom", None),
    ],
)
def test_repairs_never_change_the_meaning(truecaser, typed, read):
    assert truecaser.tidy(typed) == (read or typed)
    assert truecaser.tidy(read or typed) == (read or typed)


def test_repairs_follow_the_corpus():
    assert learned("STOP THE TRAIN #.").tidy("STOP THE TRAIN.") == "STOP THE TRAIN."
    assert learned("no capitals # here").tidy("nor here") == "nor here"
    assert learned("यह # किताब है।").tidy("वह है") == "वह है।"
    assert learned("Wo ist # Tom?", "Er ist #.").tidy("wo ist er") == "Wo ist er?"
    assert learned("Wer kommt #?").tidy("er kommt") == "Er kommt"


def test_turkish_has_two_kinds_of_i():
    turkish = learned("İyi # ışık aldım.", "Biz # iki İzmir gördük.")
    assert turkish.tidy("iki kitap aldım") == "İki kitap aldım."
    assert turkish.tidy("ışık izmir") == "Işık İzmir."
    assert turkish.tidy("İKİ IŞIK ALDIM") == "İki ışık aldım."


def test_a_model_can_go_without_repairs_even_when_fine_tuned():
    for truecaser in (Truecaser(), NEWS.added_to(Truecaser())):
        for typed in ("where is tom", "WHERE IS TOM"):
            assert truecaser.tidy(typed) == typed
            assert not truecaser.unfamiliar(typed)
