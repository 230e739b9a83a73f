"""Training: against Eole and the first release, and the quality reached in a given time."""

from dataclasses import replace
from itertools import product

from eole_peer import Eole
from harness import lines, report
from release_peer import installed_release

from engine.config.presets import with_preset

LADDER = (0.1, 0.12, 0.14, 0.16, 0.18, 0.2, 0.24, 0.3, 0.4, 0.6, 1)  # minutes, with fast bf16
EOLE_STEPS = 2400  # about the fewest that reach BLEU 30 on Tatoeba
CORPORA = ("tatoeba-split", "bible-split")


def race(bench):
    """Raw files to the greedy test BLEU that Eole reaches: whole processes, with nothing cached."""
    shape = with_preset({"preset": "quick", "heads": 4, "batch_tokens": 1536})
    for corpus in CORPORA:
        data = bench.unpacked(corpus)
        theirs, goal = Eole(bench, f"eole-{corpus}", shape, data).seconds_and_bleu(EOLE_STEPS)
        report(f"{corpus}: Eole, {EOLE_STEPS} steps", f"{theirs:.0f} s, BLEU {goal:.2f}")
        for minutes in (round(each * bench.minutes_factor, 2) for each in LADDER):
            name = f"{corpus}-{minutes}"
            ours = bench.train(name, "--minutes", minutes, data=data, cache=f"cache-{name}").seconds
            bleu = bench.bleu(name, "--beam", 1)
            report(f"{corpus}: attentui --minutes {minutes}", f"{ours:.1f} s, BLEU {bleu:.2f}")
            if bleu >= goal:
                report(f"{corpus}: Eole's time over ours", f"{theirs / ours:.1f}x", "16x")
                break


def halving(bench):
    """Test BLEU with default settings, against release 0.1's with twice the minutes."""
    release = replace(bench, program=installed_release(bench.peers / "release"))
    for minutes, seed, corpus in product((1, 5), (1, 2), CORPORA):
        scores = []
        for who, budget in ((bench, minutes / 2), (release, minutes)):
            name = f"{corpus}-{budget}-{seed}"
            options = "--minutes", budget, "--seed", seed
            who.train(name, *options, data=bench.corpora / corpus, cache=f"cache-{len(scores)}")
            scores.append(who.bleu(name))
        what = f"{corpus}, seed {seed}: ours at {minutes / 2:g} min, 0.1 at {minutes}"
        report(what, f"{scores[0]:.1f} against {scores[1]:.1f}")


def throughput(bench):
    """Target tokens a second at the same shape and batch size, and our peak memory."""
    for preset, steps, target in (("quick", 300, "2.5x"), ("small", 120, "2x")):
        name = f"speed-{preset}"
        options = "--preset", preset, "--steps", steps, "--set", "batch_tokens=2048"
        finished = bench.train(name, *options)
        first, *rest = bench.metrics(name)[steps // 3 :]
        ours = sum(step["tokens"] for step in rest) / (rest[-1]["seconds"] - first["seconds"])
        peer = Eole(bench, f"eole-{preset}", with_preset({"preset": preset, "batch_tokens": 2048}))
        theirs = peer.tokens_per_second(steps)
        figure = f"{ours:,.0f} against {theirs:,.0f}: {ours / theirs:.2f}x"
        report(f"Target tokens/s, {preset}, ours against Eole's", figure, target)
        report(f"Peak memory, {preset}", f"{finished.peak_megabytes:.0f} MB")


def quality(bench):
    """Test BLEU at the default beam after a budget of minutes, with default settings."""
    for minutes, target in ((1, 36), (5, 44)):
        for arch in ("fg", "preln"):
            _trained_for(bench, f"{arch}-{minutes}", minutes, target, "--arch", arch)
    _trained_for(bench, "multi30k", 10, 41, data=bench.corpora / "multi30k", langs="de-en")


def untuned(bench):
    """The automatic choices against the `quick` shape, on tasks that they were not tuned on."""
    train = [lines(bench.tatoeba / f"train.{language}") for language in ("en", "es")]
    few = _corpus(bench, "few", train, lambda side: side[:: len(side) // 5000][:5000])
    long = _corpus(
        bench, "long", train, lambda side: [" ".join(side[i::9000]) for i in range(9000)]
    )
    tasks = {
        "Spanish to English": {"langs": "es-en"},
        "English to German": {"data": bench.corpora / "multi30k", "langs": "en-de"},
        "5,000 pairs": {"data": few},
        "lines of 100 tokens and more": {"data": long},
    }
    minutes = bench.minutes_factor / 3
    for number, (task, where) in enumerate(tasks.items()):
        scores = []
        for preset in ("auto", "quick"):
            name = f"untuned-{number}-{preset}"
            bench.train(name, "--preset", preset, "--minutes", minutes, **where)
            scores.append(f"{preset} {bench.bleu(name, '--beam', 1):.1f}")
        report(f"Greedy test BLEU, {task}, {minutes:.2g} min", ", ".join(scores))


def _trained_for(bench, name, minutes, target, *options, **where):
    minutes *= bench.minutes_factor
    bench.train(name, "--minutes", minutes, *options, **where)
    report(f"Test BLEU, {name}, --minutes {minutes:g}", f"{bench.bleu(name):.1f}", str(target))


def _corpus(bench, name, sides, change):
    folder = bench.scratch / name
    folder.mkdir()
    for language, side in zip(("en", "es"), sides, strict=True):
        (folder / f"train.{language}").write_text("\n".join(change(side)) + "\n", encoding="utf-8")
    return folder
