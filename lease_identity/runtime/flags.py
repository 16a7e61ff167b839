"""The flags and environment variables that follow from the declared settings."""

import difflib
import os
import re
from collections.abc import Callable, Collection
from typing import Any

import click
from click.core import ParameterSource

from lease_identity.runtime.settings import Setting, Settings, flag_for, invalid, to_switch
from lease_identity.runtime.text import printable

_PREFIX = "LEASE_IDENTITY_"
# The kubelet sets these for each Service in the pod's namespace, and a Service may have our name.
_SERVICE_LINK = re.compile(
    r"\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://"
    r"|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)"
)


def variable_for(keyword: str) -> str:
    return _PREFIX + flag_for(keyword).lstrip("-").replace("-", "_").upper()


def shown_default(setting: Setting) -> str:
    return setting.shown_default or str(setting.default or "")


def options_for(settings: type[Settings], without: Collection[str] = ()) -> list[click.Parameter]:
    """A flag that is not given has the value None. An empty variable counts as not set."""
    return [_option(name, each) for name, each in settings.declared.items() if name not in without]


def _option(keyword: str, setting: Setting) -> click.Option:
    def read(context: click.Context, option: click.Parameter, value: Any) -> Any:
        is_variable = context.get_parameter_source(keyword) is ParameterSource.ENVIRONMENT
        if value is True and is_variable:  # click 8.2 takes any text for true, even "false".
            value = click.BOOL.convert(os.environ[variable_for(keyword)], option, context)
        if value in (None, ()):
            return None
        return setting.read(keyword, value) if setting.read else value

    details: dict[str, Any] = {}
    if setting.check is to_switch:
        details = {"is_flag": True, "default": setting.default}
    elif setting.repeat:
        details = {"multiple": True, "type": _Repeated(setting.repeat)}
    elif setting.choices:
        details = {"type": click.Choice(setting.choices, case_sensitive=False)}
    elif setting.metavar == "PATH":
        details = {"type": click.Path(readable=False)}  # For completion.
    default = shown_default(setting)
    return click.Option(
        [*(setting.flags or [flag_for(keyword)]), keyword],
        envvar=variable_for(keyword),
        metavar=setting.metavar,
        help=f"{setting.help}  [default: {default}]" if default else setting.help,
        callback=read,
        **details,
    )


class _Repeated(click.types.StringParamType):
    def __init__(self, split: Callable[[str], list[str]]) -> None:
        self._split = split

    def split_envvar_value(self, rv: str) -> list[str]:
        return self._split(rv)


def read_variables(settings: type[Settings], without: Collection[str]) -> dict[str, Any]:
    """The keywords whose variables are set."""
    is_unset = [name for name in settings.declared if not os.environ.get(variable_for(name))]
    command = click.Command(None, params=options_for(settings, [*without, *is_unset]))
    try:
        return command.make_context(None, []).params
    except click.BadParameter as error:  # click checks only the switches.
        keyword = str(error.param and error.param.name)
        raise invalid(keyword, os.environ[variable_for(keyword)], "use true or false") from None


def variable_warnings(known: Collection[str], problem: str = "is not known") -> list[str]:
    """One for each variable that is not read. Its value may be a secret, and is not shown."""
    return [
        f"the variable {printable(name)} {problem}, and is ignored; "
        f"the nearest name is {_nearest(name, known)}"
        for name, value in sorted(os.environ.items())
        if value
        and name.upper().startswith(_PREFIX)
        and name not in known
        and not _SERVICE_LINK.match(f"{name}={value}")
    ]


def _nearest(name: str, known: Collection[str]) -> str:
    endings = [each.removeprefix(_PREFIX) for each in known]
    (ending,) = difflib.get_close_matches(name.upper().removeprefix(_PREFIX), endings, 1, cutoff=0)
    return _PREFIX + ending
