"""attentui's first release, from this repository's history, in its own environment."""

import subprocess
import venv
from pathlib import Path

RELEASE = "2517d21"


def installed_release(folder):
    if not (folder / "bin/attentui").exists():
        venv.create(folder, with_pip=True)
        source = f"git+{Path(__file__).resolve().parents[2].as_uri()}@{RELEASE}"
        for package in ("torch==2.16.0", source):
            subprocess.run([folder / "bin/pip", "install", "-q", package], check=True)
    return folder / "bin/attentui"
