"""The worker behind a Checker. It forks for each request, so no student's code runs in it."""

import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import msgspec
import torch
from msgspec.structs import replace

from engine.errors import UserError
from engine.exercises.checker import Preview, Request, Verdict
from engine.exercises.folder import EXERCISES
from engine.exercises.isolation import run_isolated
from engine.exercises.marking import explained, mark
from engine.system.garbage import collect_less

CHECK_SECONDS = 5
PREVIEW_SECONDS = 20


def serve(caller: Connection) -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a job in hand is killed too
    with suppress(EOFError, OSError):
        while True:
            if message := caller.recv_bytes():  # an empty one only interrupts
                request = msgspec.json.decode(message, type=Request)
                answer = _verdict if request.sentence is None else _preview
                caller.send_bytes(msgspec.json.encode(answer(request, caller)))


def _verdict(request: Request, caller: Connection) -> Verdict:
    def job() -> Verdict:
        try:
            mark(EXERCISES[request.exercise], request.sources[request.exercise])
        except BaseException as error:
            return Verdict(False, explained(error), not isinstance(error, NotImplementedError))
        return Verdict(True, "Passed.")

    verdict, printed = _isolated(job, Verdict, CHECK_SECONDS, caller)
    return replace(verdict, printed=printed)


def _preview(request: Request, caller: Connection) -> Preview:
    from engine.exercises import preview  # marking alone has no need of the model

    sentence = request.sentence or ""
    try:
        usual = None if request.run else preview.usual(sentence, preview.map_kind(request.exercise))
    except UserError as error:
        return Preview.failed(str(error))

    def job() -> Preview:
        try:
            if request.run:
                return preview.of_run(request.run, sentence)
            return preview.through(request.sources, request.exercise, sentence)
        except BaseException as error:
            return Preview.failed(explained(error))

    return replace(_isolated(job, Preview, PREVIEW_SECONDS, caller)[0], usual=usual)


def _isolated[Answer: (Verdict, Preview)](
    job: Callable[[], Answer], kind: type[Answer], seconds: int, caller: Connection
) -> tuple[Answer, str]:
    result, failure, printed = run_isolated(lambda: msgspec.json.encode(job()), seconds, caller)
    return kind.failed(failure) if failure else msgspec.json.decode(result, type=kind), printed


if __name__ == "__main__":
    collect_less()
    serve(Connection(int(sys.argv[1])))
