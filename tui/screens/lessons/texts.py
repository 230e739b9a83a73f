"""The lessons' Markdown, a teacher's own copies of it, and the engine code that it names."""

import ast
import os
import re
import shutil
import textwrap
from functools import cache
from pathlib import Path
from typing import NamedTuple

import engine
from engine.corpus.files import File, TextFile
from engine.errors import UserError
from engine.progress import silent
from tui.safe_text import printable_lines

BUNDLED = Path(__file__).with_name("text")
FILES = sorted(
    (path.name for path in BUNDLED.glob("*.md")), key=lambda name: int(name.partition("-")[0])
)
_TAB_NAMES = {"cross-attention": "Cross", "fg-and-preln": "Norms"}  # others go by their file's
FOLDER_VARIABLE = "ATTENTUI_LESSONS"

_LARGEST_FILE = 50_000  # bytes


class Lesson(NamedTuple):
    title: str
    body: str

    @property
    def functions(self) -> list[str]:
        """The names such as `engine.model.tokens.causal_mask` in its text."""
        return list(dict.fromkeys(re.findall(r"`(engine(?:\.\w+)+)`", self.body)))

    @property
    def question(self) -> str:
        """What follows the heading "Question", if there is one."""
        _, *after = re.split(r"^#+ Question *$", self.body, flags=re.MULTILINE)
        return after[-1].strip() if after else ""


class Source(NamedTuple):
    place: str  # such as "engine/model/tokens.py:42"
    code: str


def read_lesson(number: int, folder: Path | None) -> Lesson:
    """From the teacher's folder if it has this lesson's file. Lessons count from 0."""
    name = FILES[number]
    path = folder / name if folder and (folder / name).is_file() else BUNDLED / name
    if path.stat().st_size > _LARGEST_FILE:
        raise UserError(f"{path} is over the limit of {_LARGEST_FILE:,} bytes. Shorten it.")
    lines = TextFile(File(path), None, silent).lines()
    text = printable_lines("\n".join(lines).expandtabs(4)).strip()
    first, _, rest = text.partition("\n")
    if first.startswith("# "):
        return Lesson(first[2:].strip(), rest.strip())
    return Lesson(topic(name).replace("-", " ").capitalize(), text)


def topic(file: str) -> str:
    """Such as "cross-attention"."""
    return file.removesuffix(".md").partition("-")[2]


def tab_name(number: int) -> str:
    name = topic(FILES[number])
    return f"{number} {_TAB_NAMES.get(name, name.capitalize())}"


def teachers_folder() -> Path | None:
    chosen = os.environ.get(FOLDER_VARIABLE)
    return Path(chosen).expanduser() if chosen else None


def copy_lessons(folder: Path) -> list[str]:
    """The names of the files copied. One that is there already may hold edits, and is left."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in FILES if not (folder / name).exists()]
    for name in missing:
        shutil.copyfile(BUNDLED / name, folder / name)
    return missing


@cache
def source_of(name: str) -> Source | None:
    """A function or class of the engine, read from its file: importing it would load torch."""
    path, *inner = Path(engine.__file__).parent, *name.split(".")[1:]
    while inner and path.is_dir():
        path /= inner.pop(0)
    path = path.with_suffix(".py")
    if not inner or not path.is_file():
        return None
    text = path.read_text(encoding="utf-8")
    body: list[ast.stmt] = ast.parse(text).body
    for part in inner:
        named = {n.name: n for n in body if isinstance(n, ast.ClassDef | ast.FunctionDef)}
        if part not in named:
            return None
        node, body = named[part], named[part].body
    code = "\n".join(text.split("\n")[node.lineno - 1 : node.end_lineno])
    place = path.relative_to(Path(engine.__file__).parents[1]).as_posix()
    return Source(f"{place}:{node.lineno}", textwrap.dedent(code))
