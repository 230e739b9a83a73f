"""Write a report's files, replacing only those that an earlier report left as they are."""

import hashlib
import os
from contextlib import AbstractContextManager
from pathlib import Path

from engine.analysis.run_scores import SAMPLES
from engine.errors import UserError
from engine.export.report.findings import Findings
from engine.export.report.markdown import markdown
from engine.export.report.results_csv import results_csv
from engine.system.files import explaining_os_errors, read_json, replacing, write_json

_RECORD = ".attentui-report.json"  # the hashes of the files that were written
_FILES = ["report.md", "results.csv", "curves.svg", "scores.svg"]
_FILES += [f"attention-{number + 1}.svg" for number in range(SAMPLES)]


def earlier_files(out: Path) -> dict[Path, str]:
    """Those of an earlier report, with their hashes. Refuses if any other file is in the way."""
    with _writing(out):
        if out.exists() and not out.is_dir():
            raise UserError(f"{out} exists, and is not a folder. Give --out a new name.")
        out.mkdir(parents=True, exist_ok=True)
        if not os.access(out, os.W_OK):
            raise UserError(f"Cannot write in {out}: Permission denied. Choose another --out.")
        written, found = read_json(out / _RECORD, list[str]) or [], {}
        for path in filter(os.path.lexists, map(out.joinpath, _FILES)):
            found[path] = _hash(path.read_bytes()) if path.is_file() else ""
            if found[path] not in written:
                raise UserError(
                    f"{path} is not as an earlier report left it, and would be lost.\n"
                    "Move it away, or give --out a new name."
                )
    return found


def write_report(findings: Findings, out: Path) -> None:
    from engine.export.report.figures import figures  # matplotlib is slow to import

    texts = {"report.md": markdown(findings), "results.csv": results_csv(findings)}
    files = {out / name: text.encode() for name, text in (texts | figures(findings)).items()}
    earlier = earlier_files(out)
    with _writing(out):
        # First, so that whatever an interruption leaves is known to be a report's.
        write_json(out / _RECORD, sorted({*earlier.values(), *map(_hash, files.values())}))
        for path, content in files.items():
            with replacing(path) as scratch:
                scratch.write_bytes(content)
        for path in earlier.keys() - files.keys():
            path.unlink()


def _writing(out: Path) -> AbstractContextManager[None]:
    return explaining_os_errors(f"Cannot write in {out}", "Choose another --out.")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
