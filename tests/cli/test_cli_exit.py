"""A command ends quietly, though it has spared itself some garbage collection."""

import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(find_spec("triton") is None, reason="only torch's CUDA build brings Triton")
def test_triton_reports_no_leaks_though_loading_a_model_froze_its_objects():
    program = "import gc, engine.system.garbage as g; g.collect_less(); import triton; gc.freeze()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stderr == b""
