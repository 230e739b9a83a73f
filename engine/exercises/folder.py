"""The list of exercises, and a student's folder of them. Nothing here needs torch."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from engine.errors import UserError
from engine.system.files import explaining_os_errors, read_json, write_json
from engine.system.paths import demo_folder
from engine.system.trust import read_code

STUBS = demo_folder().with_name("exercises")
FOLDER_VARIABLE = "ATTENTUI_EXERCISES"  # names the folder to open when none is given
_PROGRESS_FILE = ".progress.json"


class Exercise(NamedTuple):
    name: str
    title: str
    functions: list[str]
    hints: list[str]

    @property
    def file(self) -> str:
        return f"{self.name}.py"

    @property
    def stub(self) -> str:
        return read_code(STUBS / self.file)


EXERCISES = {
    name: Exercise(name, **fields)
    for name, fields in tomllib.loads((STUBS / "exercises.toml").read_text("utf-8")).items()
}


class Progress(Struct):
    """Kept between sittings. Marks never come from here: the files are always checked again."""

    current: str = ""
    passed: list[str] = []
    hints: dict[str, int] = {}  # how many have been asked for
    run: str = ""  # the path of the student's latest model


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - Path's may raise

    def fill(self) -> list[str]:
        """Write the stubs that are missing, and return their names. No file is ever replaced."""
        written = []
        with explaining_os_errors(f"Cannot put exercises in {self.path}", "Choose another folder."):
            self.path.mkdir(parents=True, exist_ok=True)
            for exercise in EXERCISES.values():
                file = self.path / exercise.file
                with suppress(FileExistsError), file.open("x", encoding="utf-8") as new:
                    new.write(exercise.stub)
                    written.append(exercise.file)
        return written

    def source(self, name: str) -> str:
        file = self.path / EXERCISES[name].file
        if not os.path.isfile(file):  # noqa: PTH113 - Path's raises in an unreadable folder
            raise UserError(f"{file.name} is missing. Opening the exercises again puts it back.")
        return read_code(file)

    def progress(self) -> Progress:
        with suppress(UserError):  # a damaged record must not keep the student from their work
            return read_json(self.path / _PROGRESS_FILE, Progress) or Progress()
        return Progress()

    def keep(self, progress: Progress) -> None:
        with explaining_os_errors(f"Cannot keep progress in {self.path}", "Check its permissions."):
            write_json(self.path / _PROGRESS_FILE, progress)
