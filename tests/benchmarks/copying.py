"""Whether a model carries over what must not change, and translates what must."""

import re

from harness import report

import engine

# Model-written. A name that the training sentences hold is left out.
NAMES = (
    "Priya, Oluwaseun, Wojciech, Siobhan, Kwame, Nguyen, Fatima, Henrik, Anjali, Dmitri, Zainab, "
    "Giuseppe, Ximena, Thaddeus, Mehmet, Ingrid, Rajesh, Chiamaka, Björn, Aoife, Leila, Kowalski, "
    "Yusuf, Esmeralda, Brandon, Olivia, Noah, Tyler, Megan, Chloe, Xiaoming, François, Łukasz, "
    "Greta Lindqvist, Amara Okafor, Jean-Luc, Sanjay Gupta, McAllister, Avinash, Hannah"
)
PLACES = (
    "Lafayette, Timbuktu, Gdansk, Reykjavik, Bangalore, Tucson, Wollongong, Kisumu, Tromsø, Pune, "
    "Albuquerque, Ouagadougou, Bielefeld, Saskatoon, Cochabamba, Chengdu, Leeds, Palo Alto, Izmir, "
    "Winnipeg"
)
ABOUT_PEOPLE = (
    "My name is {}.",
    "{} is my best friend.",
    "I saw {} at the station yesterday.",
    "Have you talked to {}?",
    "Hello, {}!",
    "This is {}'s book.",
    "Tom and {} went to the beach.",
    "Does {} like coffee?",
)
ABOUT_PLACES = ("I live in {}.", "The train to {} is late.", "{} is a beautiful city.")
ABOUT_NUMBERS = (
    "It costs {} dollars.",
    "There are {} people in the town.",
    "We sold {} books last year.",
    "The answer is {}.",
)
ABOUT_CODES = ("My number is {}.", "Call {} tomorrow.", "The code is {}.", "I need the {} now.")
NUMBERS = "47 83 216 905 1987 2031 7446 38215 604118 3.75 19.99 0.5 4,820 1,299.99 2,450,000 1100"
CODES = "555-0142 867-5309 202-555-0177 B12 XK-4471 AA2031 7C 90210 4.2.1 RX580 2024-03-17 Z9K4"
WORDS = (
    "cat gato, dog perro, red roj, water agua, house casa, book libro, thanks gracias, hello hola, "
    "apple manzana, window ventana, tomorrow mañana, horse caballo, milk leche, green verde, "
    "bread pan, friend amig, cheese queso, winter invierno, chair silla, moon luna, bird pájaro, "
    "happy feliz, river río, kitchen cocina, round redond, snow nieve, shoes zapatos, rain lluvia"
)
EXONYMS = (
    "London Londres, Germany Alemania, Japan Japón, Spain España, France Francia, Italy Italia, "
    "England Inglaterra, Rome Roma, Switzerland Suiza, Egypt Egipto, Sweden Suecia, Moscow Moscú"
)


def copying(bench):
    """Names, numbers and single words, after two minutes on Tatoeba, with and without `augment`."""
    known = (bench.tatoeba / "train.en").read_text(encoding="utf-8")
    for augment in ("true", "false"):
        name = f"augment-{augment}"
        bench.train(name, "--minutes", 2, "--set", f"augment={augment}")
        report(f"{name}: test BLEU", f"{bench.bleu(name):.1f}")
        for what, (share, _) in probe(engine.load(bench.scratch / "runs" / name), known).items():
            report(f"{name}: {what}", f"{share:.0%}")


def probe(translator, known):
    """For each kind, the share that came out right, and the translations that did not."""

    def kept(values, frames, pattern=re.escape):
        return [(f.format(v), rf"(?<!\w){pattern(v)}(?!\w)") for v in values for f in frames]

    def unseen(names):
        return [name for name in names.split(", ") if name not in known]

    def any_separators(number):
        return re.sub("[.,]", lambda mark: "[.,]" if mark[0] == "." else "[., ]?", number)

    words, exonyms = ([pair.split() for pair in each.split(", ")] for each in (WORDS, EXONYMS))
    cases = {
        "unseen names": kept(unseen(NAMES), ABOUT_PEOPLE),
        "unseen places": kept(unseen(PLACES), ABOUT_PLACES),
        "numbers": kept(NUMBERS.split(), ABOUT_NUMBERS, any_separators),
        "codes": kept(CODES.split(), ABOUT_CODES),
        "London is Londres": [(f.format(en), es) for en, es in exonyms for f in ABOUT_PLACES],
        "single words": [(en, f"(?i){es}") for en, es in words],
        "single words, with a capital": [(en.title(), f"(?i){es}") for en, es in words],
    }
    results = {}
    for what, lines in cases.items():
        outputs = [each.text for each in translator.translate_many([line for line, _ in lines])]
        wrong = [
            out for out, (_, right) in zip(outputs, lines, strict=True) if not re.search(right, out)
        ]
        results[what] = 1 - len(wrong) / len(lines), wrong
    return results
