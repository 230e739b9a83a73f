"""Try a student's functions against the tasks, and say what is wrong with them.

This runs the student's code and tampers with the interpreter, so it needs a process of its own.
"""

import inspect
import itertools
import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from engine.errors import UserError
from engine.exercises.folder import EXERCISES, Exercise
from engine.exercises.task import Task, Wrong
from engine.exercises.tasks import TASKS
from engine.model.own_parts import run_source

type Outputs = list[Tensor]

_TORCH = str(Path(torch.__file__).parent)
_FILES = {exercise.file for exercise in EXERCISES.values()}
_HUGE = 1e3  # larger than any right answer to an ordinary case
_MOST_MISTAKES = 3  # at once
_LONGEST_ERROR = 400  # characters


def mark(exercise: Exercise, source: str) -> None:
    """Raises Wrong, or whatever the student's code raises, unless every function is right."""
    # Python refuses to import a module whose entry here is None.
    ours = [name for name in sys.modules if name.partition(".")[0] == "engine"]
    sys.modules.update(dict.fromkeys([*ours, "tui"]))  # type: ignore[arg-type]
    module = run_source(exercise.file, source)
    for name in exercise.functions:
        if not callable(function := getattr(module, name, None)):
            raise Wrong(f"{exercise.file} has no function named {name}.")
        try:
            _check(function, TASKS[name])
        except NotImplementedError as error:
            if name == exercise.functions[0]:
                raise
            raise Wrong(f"{exercise.functions[0]} is right. Now write {name}.") from error
        except Wrong as error:
            raise Wrong(f"{name}: " * (len(exercise.functions) > 1) + str(error)) from error


def explained(error: BaseException) -> str:
    """Any error as a message, with the student's line that it came from."""
    if isinstance(error, UserError) and error.__cause__:  # building a model wraps their errors
        error = error.__cause__
    if isinstance(error, Wrong | UserError):
        return str(error)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in _FILES]
    place = f"Line {frames[-1].lineno}: {frames[-1].line}\n" if frames else ""
    match error:
        case SyntaxError(lineno=int(number)) if not frames:
            place = f"Line {number}: {(error.text or '').strip()}\n"
            cause = f"{type(error).__name__}: {error.msg}"
        case NotImplementedError() if frames and not str(error):
            return f"Not written yet: {frames[-1].name}."
        case ImportError(name=str(name)) if name.partition(".")[0] in ("engine", "tui"):
            cause = "This imports attentui's own code. The exercise is to write it yourself."
        case SystemExit():
            cause = "Your code exits, which would end the whole program."
        case EOFError():
            cause = "Your code waits for input, and nobody is there to type."
        case _:
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    return place[:_LONGEST_ERROR] + cause[:_LONGEST_ERROR]


def _check(function: Callable[..., Any], task: Task) -> None:
    with _refusing(task.ready_made):
        given = [_outputs(function, case, task) for case in task.cases]
    for case, outputs in zip(task.cases, given, strict=True):
        if difference := _difference(outputs, case, task):
            raise Wrong(_recognised(given, task) or difference)
    for condition, case in task.edges:
        try:
            difference = _difference(_outputs(function, case, task), case, task)
        except Exception as error:
            difference = explained(error)
        if difference:
            raise Wrong(f"Right as a rule, but not when {condition}.\n{difference}")
    if any(map(_is_float, case := task.cases[0])):
        _check_gradients(function, case, task)


def _outputs(function: Callable[..., Any], case: Sequence[Any], task: Task) -> Outputs:
    """What a call returns, as tensors. It gets copies of the arguments, and must not alter them."""
    arguments = [each.clone() if isinstance(each, Tensor) else each for each in case]
    returned = function(*arguments)
    for original, argument in zip(case, arguments, strict=True):
        if isinstance(original, Tensor) and not torch.equal(original, argument):
            raise Wrong(
                "An argument is changed in place, and the model still needs it. "
                "+=, /= and methods that end in _ all do that."
            )
    values = returned if task.returns[1:] and isinstance(returned, tuple | list) else [returned]
    if isinstance(right := task.solution(*case), float | list):
        with suppress(TypeError, ValueError, RuntimeError):
            values = [torch.tensor(returned).double() if returned is not None else None]
        expected = "a list of ints" if isinstance(right, list) else "one number"
    else:
        expected = " and ".join(task.returns)
    if len(values) != len(task.returns) or not all(isinstance(each, Tensor) for each in values):
        found = "nothing" if returned is None else f"a value of type {type(returned).__name__}"
        raise Wrong(f"It returns {found}, where it should return {expected}.")
    return list(values)


def _tensors(returned: Any) -> Outputs:
    values = returned if isinstance(returned, tuple) else [returned]
    return [each if isinstance(each, Tensor) else torch.tensor(each).double() for each in values]


def _difference(outputs: Outputs, case: Sequence[Any], task: Task) -> str:
    """How these differ from the right outputs, for when no known mistake explains it."""
    returned = task.solution(*case)
    right = _tensors(returned)
    if len(right) > 1 and all(map(_close, outputs[::-1], right)):
        return f"The order is swapped. Return {', and then '.join(task.returns)}."
    # Later outputs come earlier in the computation, so they are nearer to the mistake.
    for name, given, wanted in reversed(list(zip(task.returns, outputs, right, strict=True))):
        if isinstance(returned, float | list):
            if not _close(given, wanted):
                arguments = inspect.signature(task.solution).bind(*case).arguments
                numbers = ", ".join(f"{k}={v}" for k, v in arguments.items() if not callable(v))
                found = given.tolist() if isinstance(returned, float) else given.long().tolist()
                return f"With {numbers}, {name} should be {returned}, and not {found}."
        elif given.shape != wanted.shape:
            return f"Here {name} should have the shape {_shape(wanted)}, and not {_shape(given)}."
        elif given.dtype != wanted.dtype and not (_is_float(given) and _is_float(wanted)):
            kind = "floats" if _is_float(wanted) else "bools"
            return f"There should be {kind} in {name}, and not {given.dtype}."
        elif not given.isfinite().all():
            return f"There is a NaN or an infinity in {name}."
        elif not _close(given, wanted):
            gaps = (given.double() - wanted.double()).abs()
            index = (gaps == gaps.max()).nonzero()[0].tolist()
            yours, ours = (each[tuple(index)].item() for each in (given, wanted))
            if _is_float(wanted):
                yours, ours = round(yours, 4), round(ours, 4)
            place = f"At {index} yours" if given.ndim else "Yours"
            return f"Something is wrong in {name}. {place} is {yours}, and not {ours}."
    return ""


def _recognised(given: Sequence[Outputs], task: Task) -> str:
    """The fewest known mistakes that give just these outputs, in every ordinary case."""
    for options in _combinations(task.mistakes):
        mistaken = partial(task.solution, **options)
        with suppress(ZeroDivisionError):
            if all(
                _close(_tamed(one), _tamed(other))
                for case, outputs in zip(task.cases, given, strict=True)
                for one, other in zip(outputs, _tensors(mistaken(*case)), strict=True)
            ):
                return "\n".join(task.mistakes[name][value] for name, value in options.items())
    return ""


def _combinations(mistakes: Mapping[str, Mapping[Any, str]]) -> Iterator[dict[str, Any]]:
    for count in range(1, _MOST_MISTAKES + 1):
        for names in itertools.combinations(mistakes, count):
            for values in itertools.product(*(mistakes[name] for name in names)):
                yield dict(zip(names, values, strict=True))


def _check_gradients(function: Callable[..., Any], case: Sequence[Any], task: Task) -> None:
    def gradients(function: Callable[..., Any]) -> Sequence[Tensor]:
        arguments = [each.clone().requires_grad_() if _is_float(each) else each for each in case]
        output = function(*arguments)[0] if task.returns[1:] else function(*arguments)
        total = (output.flatten() * torch.arange(1, output.numel() + 1).sin()).sum()
        inputs = list(filter(_is_float, arguments))
        return torch.autograd.grad(total, inputs, materialize_grads=True)

    lead = "The numbers are right, but a model could not learn through them"
    try:
        given = gradients(function)
    except RuntimeError as error:
        raise Wrong(f"{lead}: gradients do not flow.\n{explained(error)}") from error
    if not all(map(_close, given, gradients(task.solution))):
        raise Wrong(f"{lead}: the gradient is wrong or NaN. Is something detached, or infinite?")


@contextmanager
def _refusing(ready_made: Sequence[str]) -> Iterator[None]:
    """Watches what is called, under whatever name the student has imported it."""
    used = set()

    def watch(frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            used.add(called.__name__)
        elif event == "call" and frame.f_code.co_filename.startswith(_TORCH):
            used.add(frame.f_code.co_name)
            if frame.f_code.co_name == "cross_entropy" and frame.f_locals["label_smoothing"]:
                used.add("label_smoothing")

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)
        if found := used.intersection(ready_made):
            raise Wrong(
                f"This uses torch's ready-made {min(found, key=len)}. "
                "The exercise is to write it yourself."
            )


def _close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(one.double(), other.double(), 1e-4, 2e-4)


def _tamed(x: Tensor) -> Tensor:
    """Students hide a key with minus infinity or with some huge number. Here they are alike."""
    return x.double().where(x.double().abs() < _HUGE, math.inf)


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _shape(x: Tensor) -> tuple[int, ...]:
    return tuple(x.shape)
