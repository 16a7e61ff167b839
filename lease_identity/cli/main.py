"""The entry points. Every invalid flag or setting is reported here, as one line and status 2."""

import os
import signal
import sys
from collections import UserDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from typing import Any, NoReturn

import click

from lease_identity.cli import options
from lease_identity.cli.exec import exec_command
from lease_identity.cli.hold import hold
from lease_identity.cli.observe import observe
from lease_identity.cli.run import run
from lease_identity.runtime.flags import variable_for, variable_warnings
from lease_identity.runtime.settings import SettingError, flag_for
from lease_identity.runtime.text import printable
from lease_identity.runtime.version import VERSION

_WRONG_SETTING = 2
_INTERRUPTED = 128 + signal.SIGINT
_DAEMONS = [run, hold, observe]
_TOOLS = dict.fromkeys(["status", "wait", "require", "prune", "inject", "demo"])

PROGRAM = "kubectl lease-identity"
DEFAULT_COMMAND = "status"

# cobra's directives, which end a list of completions.
_OFFER_FILES, _OFFER_NO_FILES = ":0", ":4"


class _NotInstalled(click.ClickException):
    exit_code = _WRONG_SETTING


class _ByName(UserDict[str, Any]):
    """A tool is imported at first use, so that no sidecar keeps it in memory."""

    def __getitem__(self, name: str) -> Any:
        return self.data[name] or getattr(import_module(f"lease_identity.cli.{name}"), name)


def _variables_of(commands: Iterable[click.Command]) -> set[str]:
    return {str(flag.envvar) for command in commands for flag in command.params if flag.envvar}


class _Commands(click.Group):
    def variables(self) -> set[str]:
        return _variables_of(self.commands.values())

    def invoke(self, ctx: click.Context) -> Any:
        # Only a variable that no daemon knows makes us import the tools.
        ctx.obj = variable_warnings(_variables_of(_DAEMONS)) and variable_warnings(self.variables())
        try:
            return super().invoke(ctx)
        except (SettingError, click.UsageError):
            _print_warnings(ctx.obj)  # There may be no log yet, and they may explain the error.
            raise
        except ModuleNotFoundError as error:
            _explain(error, str(ctx.invoked_subcommand))
            raise
        except KeyboardInterrupt:
            # A signal is the normal way to stop a daemon. Any other command has not finished.
            command = self.commands.get(ctx.invoked_subcommand or "")
            return 0 if command in _DAEMONS else _INTERRUPTED


def _explain(error: ModuleNotFoundError, command: str) -> None:
    """Raise what to install, unless the error is a bug."""
    from lease_identity.runtime.installs import FULL_ONLY, MissingPackage, missing

    if isinstance(error, MissingPackage):
        raise _NotInstalled(str(error))
    if (module := str(error.name).partition(".")[0]) in FULL_ONLY:
        raise _NotInstalled(str(missing(command, module)))


def _print_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        from lease_identity.runtime.installs import overlap_warning

        click.echo(f"lease-identity {VERSION}")
        _print_warnings([*filter(None, [overlap_warning()])])
        ctx.exit()


@click.group(
    cls=_Commands,
    commands=_ByName(run=run, hold=hold, observe=observe, exec=exec_command, **_TOOLS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="You can also set each flag with an environment variable. For example, "
    "--renew-interval is LEASE_IDENTITY_RENEW_INTERVAL.\n"
    + options.examples("demo", "status -A", "-n shop status checkout", "run -A --pods --events"),
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Count the live copies of a server with Kubernetes identity Leases."""
    if cli.commands[str(ctx.invoked_subcommand)] not in (*_DAEMONS, exec_command):  # They log them.
        _print_warnings(ctx.obj)


def main(program: str = "lease-identity", default: str | None = None) -> NoReturn:
    # Used until a command sets its own handlers. By default, PID 1 in a container ignores SIGTERM.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    try:
        words = as_click_expects(cli, sys.argv[1:], default)
        if not words:
            click.echo(cli.make_context(program, [], resilient_parsing=True).get_help(), err=True)
            sys.exit(_WRONG_SETTING)
        sys.exit(cli.main(words, prog_name=program, standalone_mode=False))
    except (click.Abort, KeyboardInterrupt):
        sys.exit(_INTERRUPTED)
    except SettingError as error:
        _fail(f"{_name(error.setting)}: {error.problem}", _WRONG_SETTING)
    except click.BadParameter as error:
        where = f"{_name(str(error.param.name))}: " if error.param else ""
        _fail(where + error.message, _WRONG_SETTING)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else program
        problem = error.format_message()
        stop = "" if problem.endswith((".", "?")) else "."
        _fail(f"{problem}{stop} See '{command} --help'.", _WRONG_SETTING)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)


def kubectl_plugin() -> NoReturn:
    main(PROGRAM, DEFAULT_COMMAND)


def kubectl_complete() -> None:
    click.echo("\n".join(completions(cli, sys.argv[1:])))


def _name(keyword: str) -> str:
    """The flag, and its variable if that is set, because the command line does not show it."""
    flag, variable = flag_for(keyword), variable_for(keyword)
    return f"{flag} ({variable})" if os.environ.get(variable) else flag


def _print_warnings(warnings: list[str]) -> None:
    while warnings:
        click.echo(f"warning: {warnings.pop(0)}", err=True)


def _fail(message: str, exit_status: int) -> NoReturn:
    click.echo(f"error: {printable(message, 1000)}", err=True)
    sys.exit(exit_status)


def completions(cli: click.Group, words: list[str]) -> list[str]:
    """The lines that kubectl expects. The last word is the one being typed."""
    from click.shell_completion import ShellComplete

    *before, typed = words or [""]
    if before or typed.startswith("-"):
        before = as_click_expects(cli, before, DEFAULT_COMMAND)
    items = ShellComplete(cli, {}, PROGRAM, "").get_completions(before, typed)
    if any(item.type == "file" for item in items):
        return [_OFFER_FILES]
    lines = [f"{item.value}\t{item.help}" if item.help else item.value for item in items]
    return [*lines, _OFFER_NO_FILES]


Options = Mapping[str, click.Option]


def as_click_expects(
    cli: click.Group, words: Sequence[str], default: str | None = None
) -> list[str]:
    """`default` is the command to use if there are only flags."""
    if not words:
        return [] if default is None else [default]
    if words[0] in ("-h", "--help", "--version"):
        return [*words]
    flags_come_first = words[0].startswith("-")
    known = _options_of(*cli.commands.values()) if flags_come_first else {}
    before, rest = _split_at_command(known, words)
    if not rest and default is None:
        if "-h" in before or "--help" in before:
            return ["--help"]
        raise click.UsageError(f"a command is missing; choose from {', '.join(cli.commands)}")
    name, *after = rest or [str(default)]
    if (command := cli.commands.get(name)) is None:
        if default is not None and not get_close_matches(name, cli.commands):
            raise click.UsageError(f"{name!r} is not a command; did you mean '{default} {name}'?")
        return [name, *before, *after]
    options, words, rest = _options_of(command), [*before, *after], []
    if not command.context_settings.get("allow_interspersed_args", True):
        words, rest = _split_at_command(options, words)  # The rest is another program's.
    return [name, *_normalized(options, words), *rest]


def _options_of(*commands: click.Command) -> Options:
    flags = (each for command in commands for each in command.params)
    return {
        name: flag
        for flag in flags
        if isinstance(flag, click.Option)
        for name in (*flag.opts, *flag.secondary_opts)
    }


def _split_at_command(options: Options, words: Sequence[str]) -> tuple[list[str], list[str]]:
    index = 0
    while index < len(words) and words[index].startswith("-") and words[index] != "--":
        index += 2 if _value_follows(options, words[index]) else 1
    return [*words[:index]], [*words[index:]]


def _normalized(options: Options, words: list[str]) -> Iterator[str]:
    queue = iter(words)
    for word in queue:
        name, equals, value = word.partition("=")
        if word == "--":
            yield from (word, *queue)
        elif _value_follows(options, word):
            yield from (word, *islice(queue, 1))
        elif equals and not name.startswith("--") and _value_follows(options, name):
            yield from (name, value)
        elif equals and name in options and value.lower() in ("true", "false"):
            yield from _switch(options[name], name, value) if options[name].is_flag else [word]
        else:
            yield word


def _switch(flag: click.Option, name: str, value: str) -> list[str]:
    if value.lower() == "true":
        return [name]
    if opposite := flag.opts if name in flag.secondary_opts else flag.secondary_opts:
        return opposite[:1]
    # Leaving it out would not override its variable, so let click refuse it then.
    return [f"{name}={value}"] if os.environ.get(str(flag.envvar)) else []


def _value_follows(options: Options, word: str) -> bool:
    """Short flags can be joined, as in `-Ao wide`. The first that takes a value ends the word."""
    if word.startswith("--") or not word.startswith("-"):
        return word in options and not options[word].is_flag
    flags = [options.get(f"-{letter}") for letter in word[1:]]
    if not flags:
        return False
    *leading, last = flags
    return all(flag and flag.is_flag for flag in leading) and last is not None and not last.is_flag
