"""The entry points. Every invalid flag or setting is reported here, as one line and status 2."""

import os
import signal
import sys
from typing import Any, NoReturn

import click
from click.shell_completion import ShellComplete

from lease_identity.cli import options
from lease_identity.cli.demo import demo
from lease_identity.cli.hold import hold
from lease_identity.cli.observe import observe
from lease_identity.cli.prune import prune
from lease_identity.cli.run import run
from lease_identity.cli.status import status
from lease_identity.cli.wait import wait
from lease_identity.cli.words import as_click_expects
from lease_identity.runtime.flags import variable_for, variable_warnings
from lease_identity.runtime.settings import SettingError, flag_for
from lease_identity.runtime.text import printable
from lease_identity.runtime.version import VERSION

_WRONG_SETTING = 2
_INTERRUPTED = 128 + signal.SIGINT
_DAEMONS = [run, hold, observe]

PROGRAM = "kubectl lease-identity"
DEFAULT_COMMAND = "status"

# cobra's directives, which end a list of completions.
_OFFER_FILES, _OFFER_NO_FILES = ":0", ":4"


class _Commands(click.Group):
    def variables(self) -> set[str]:
        flags = (flag for command in self.commands.values() for flag in command.params)
        return {str(flag.envvar) for flag in flags if flag.envvar}

    def invoke(self, ctx: click.Context) -> Any:
        ctx.obj = variable_warnings(self.variables())
        try:
            return super().invoke(ctx)
        except (SettingError, click.UsageError):
            _print_warnings(ctx.obj)  # There may be no log yet, and they may explain the error.
            raise
        except KeyboardInterrupt:
            # A signal is the normal way to stop a daemon. Any other command has not finished.
            command = self.commands.get(ctx.invoked_subcommand or "")
            return 0 if command in _DAEMONS else _INTERRUPTED


@click.group(
    cls=_Commands,
    commands=[*_DAEMONS, status, wait, prune, demo],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="You can also set each flag with an environment variable. For example, "
    "--renew-interval is LEASE_IDENTITY_RENEW_INTERVAL.\n"
    + options.examples("demo", "status -A", "-n shop status checkout", "run -A --pods --events"),
)
@click.version_option(VERSION, message="lease-identity %(version)s")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Count the live copies of a server with Kubernetes identity Leases."""
    if cli.commands[str(ctx.invoked_subcommand)] not in _DAEMONS:  # A daemon logs them.
        _print_warnings(ctx.obj)


def main(program: str = "lease-identity", default: str | None = None) -> NoReturn:
    # Used until a command sets its own handlers. By default, PID 1 in a container ignores SIGTERM.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    try:
        words = as_click_expects(cli, sys.argv[1:], default)
        sys.exit(cli.main(words, prog_name=program, standalone_mode=False))
    except (click.Abort, KeyboardInterrupt):
        sys.exit(_INTERRUPTED)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(_WRONG_SETTING)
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
    *before, typed = words or [""]
    if before or typed.startswith("-"):
        before = as_click_expects(cli, before, DEFAULT_COMMAND)
    items = ShellComplete(cli, {}, PROGRAM, "").get_completions(before, typed)
    if any(item.type == "file" for item in items):
        return [_OFFER_FILES]
    lines = [f"{item.value}\t{item.help}" if item.help else item.value for item in items]
    return [*lines, _OFFER_NO_FILES]
