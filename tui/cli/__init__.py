"""The `attentui` command. Each command imports what it needs as it runs, so help is instant."""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from engine.errors import UserError
from engine.system.garbage import collect_less
from engine.system.trust import trusting_code
from tui.cli import (
    cache,
    control,
    doctor,
    evaluate,
    exercises,
    experiment,
    export,
    inspect,
    lessons,
    report,
    sweep,
    train,
    translate,
    workbench,
)
from tui.cli.common import Ascii, RunsDir, TrustCode, discard_output, warn
from tui.cli.terminal import fit_streams, needs_ascii

COMMANDS: list[Callable[..., None]] = [
    workbench.demo,
    train.train,
    sweep.sweep,
    workbench.attach,
    control.runs,
    control.pause,
    control.stop,
    train.resume,
    control.delete,
    translate.translate,
    evaluate.evaluate,
    report.report,
    inspect.inspect,
    export.export,
    experiment.experiment,
    lessons.lessons,
    exercises.exercises,
    doctor.doctor,
    cache.cache,
]


class _RefusingRepeats:
    """Typer would keep only the last value of an option that is given twice."""

    def parse_args(self: Any, context: Any, arguments: list[str]) -> list[str]:
        given = context.meta.setdefault("options given", set())  # before the command's name too
        _, _, parameters = self.make_parser(context).parse_args(list(arguments))
        for option in parameters:
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                if (name := option.opts[0]) in given:
                    context.fail(f"{name} is given twice, but takes one value. Keep one of them.")
                given.add(name)
        return super().parse_args(context, arguments)  # type: ignore[misc]


class _Command(_RefusingRepeats, TyperCommand):
    pass


class _Group(_RefusingRepeats, TyperGroup):
    pass


app = typer.Typer(
    cls=_Group,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(invoke_without_command=True)
def attentui(
    context: typer.Context,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
    trust_code: TrustCode = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A terminal workbench for translation Transformers. With no command, it opens."""
    context.with_resource(trusting_code(trust_code))
    shared: dict[str, Any] = {"runs_dir": runs_dir, "ascii_only": ascii_only or needs_ascii()}
    if version:
        from importlib import metadata

        print("attentui", metadata.version("attentui"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        workbench.open_on([], **shared)
    else:
        context.default_map = {context.invoked_subcommand: shared}


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command accept --runs-dir, --ascii and --trust-code even if it has no use for them."""
    own = signature(command)
    unused = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, kind, default in (
            ("runs_dir", RunsDir, None),
            ("ascii_only", Ascii, False),
            ("trust_code", TrustCode, False),
        )
        if name not in own.parameters
    ]

    @wraps(command)
    def call(**options: Any) -> None:
        try:
            with trusting_code(options["trust_code"]):
                command(**{name: options[name] for name in own.parameters})
            sys.stdout.flush()
        except BrokenPipeError:  # as after `| head`: the reader has all it wants
            discard_output(sys.stdout)

    call.__signature__ = own.replace(parameters=[*own.parameters.values(), *unused])  # type: ignore[attr-defined]
    return call


for _command in COMMANDS:
    app.command(cls=_Command)(_with_shared_options(_command))


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    collect_less()
    fit_streams()
    try:
        sys.exit(app(arguments, prog_name="attentui", standalone_mode=False) or 0)
    except UserError as error:
        warn(str(error))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        warn(error.format_message())
        warn(f"See `{context.command_path if context else 'attentui'} --help`.")
        sys.exit(2)
    except typer.Abort:
        warn("")
    except OSError as error:
        discard_output(sys.stdout)
        warn(f"Cannot use {error.filename or 'a file or a stream'}: {error.strerror or error}.")
    sys.exit(1)
