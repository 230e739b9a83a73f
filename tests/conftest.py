"""Fixtures for every test: folders of their own, and tiny models that are trained once."""

import functools
import gc
import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import engine
from engine.corpus.synthetic import generate
from engine.runs import Run
from engine.system.garbage import collect_less
from engine.system.paths import demo_folder

os.environ.setdefault("OMP_NUM_THREADS", "1")
collect_less()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that the tests have imported


def pytest_unconfigure():
    gc.unfreeze()


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """Shared by pytest-xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory, common_folder):
    """Token ids are shared among workers; the registry of live runs is not."""
    cache = tmp_path_factory.mktemp("cache")
    (common_folder / "tokens").mkdir(exist_ok=True)
    (cache / "tokens").symlink_to(common_folder / "tokens")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ATTENTUI_CACHE", str(cache))
        yield cache


@pytest.fixture(scope="session", autouse=True)
def demo_drawn_once():
    """Dozens of tests load the demo corpus, and its pairs are the same every time."""
    draw = generate.demo_pairs
    bundled = functools.cache(draw)

    def demo_pairs(**options):
        return bundled() if options == {"folder": demo_folder()} else draw(**options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generate, "demo_pairs", demo_pairs)
        yield


@pytest.fixture(autouse=True)
def runs_dir(tmp_path_factory, monkeypatch):
    """An empty runs folder, which ATTENTUI_RUNS names. Workers left in it are killed."""
    folder = tmp_path_factory.mktemp("runs")
    monkeypatch.setenv("ATTENTUI_RUNS", str(folder))
    yield folder
    for lock in folder.glob("*/worker.lock"):
        pid = Run(lock.parent).pid()
        if pid and pid != os.getpid():
            os.kill(pid, 9)


@pytest.fixture(scope="session")
def trained(common_folder, session_cache):
    """`trained("fg")` is a finished tiny run on the demo corpus. Copy it before changing it."""

    def run_of(arch):
        run = Run(common_folder / "trained" / arch)
        with FileLock(common_folder / f"{arch}.lock"):
            if not run.path.exists():
                recipe = {"preset": "tiny", "steps": 400, "threads": 1, "device": "cpu"}
                engine.train(name=arch, runs_dir=run.path.parent, arch=arch, **recipe)
        return run

    return run_of


@pytest.fixture(scope="session")
def corpora():
    if not (SHARED / "corpora").is_dir():
        pytest.skip("needs the real corpora in ../shared/corpora")
    return SHARED / "corpora"
