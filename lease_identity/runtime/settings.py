"""How a setting is declared, and the checks that many settings share.

One declaration gives the keyword, the flag, the variable, the check and the row in the manual.
"""

import ipaddress
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from typing import Any, ClassVar, NamedTuple, Self

from lease_identity.lease.durations import parse_duration
from lease_identity.runtime.text import is_file_content, quoted

Duration = str | float | timedelta

LONGEST_DURATION = 2**31 - 1  # leaseDurationSeconds is an int32.

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:\[\]/\s]*)):(?P<port>[0-9]{1,5})")


class SettingError(ValueError):
    """An invalid setting. `setting` is its keyword (`renew_interval`); `problem` is the message."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(setting, problem)
        self.setting = setting
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.setting}: {self.problem}"


# From a setting's keyword and a value, to the value to use. It raises `SettingError`.
Check = Callable[[str, Any], Any]

_FLAGS: dict[str, str] = {}


def invalid(keyword: str, value: object, advice: str, thing: str = "") -> SettingError:
    """`'x' is not a valid THING; ADVICE`. It shows the value, so it is not for a secret."""
    what = f"a valid {thing}" if thing else "valid"
    return SettingError(keyword, f"{quoted(value)} is not {what}; {advice}")


def text_check(
    is_valid: Callable[[str], object], thing: str, advice: str, *, strip: bool = False
) -> Callable[[str, object], str]:
    def check(keyword: str, value: object) -> str:
        if isinstance(value, str) and is_valid(text := value.strip() if strip else value):
            return text
        raise invalid(keyword, value, advice, thing)

    return check


@dataclass(frozen=True)
class Setting:
    check: Check
    help: str
    _: KW_ONLY
    default: Any = None  # It passes through `check` too.
    unset: Callable[[], Any] = lambda: None  # Makes the value, if there is no default.
    shown_default: str = ""  # If `default` does not say it.
    metavar: str | None = None
    flags: tuple[str, ...] = ()  # If they do not follow from the keyword.
    choices: tuple[str, ...] = ()
    # If the flag can be repeated: from the text of its variable, to the values of the flag.
    repeat: Callable[[str], list[str]] | None = None
    read: Check | None = None  # From what was typed, to what a program would pass.

    def __set_name__(self, _: type, keyword: str) -> None:
        if self.flags:
            _FLAGS[keyword] = self.flags[-1].partition("/")[0]


def setting(check: Check, help: str, **details: Any) -> Any:
    """In an instance of `Settings`, the attribute is the checked value."""
    return Setting(check, help, **details)


class Settings:
    """A feature declares its settings in a subclass. A command inherits from all that it needs."""

    declared: ClassVar[dict[str, Setting]] = {}

    def __init_subclass__(cls) -> None:
        inherited = (each for base in cls.__bases__ for each in vars(base)["declared"].items())
        own = {name: each for name, each in vars(cls).items() if isinstance(each, Setting)}
        cls.declared = dict(inherited) | own

    def __init__(self, **values: Any) -> None:
        """Raises `SettingError`. None is valid only for a setting that has no default."""
        if unknown := values.keys() - self.declared.keys():
            raise TypeError(f"{min(unknown)!r} is not a setting")
        self.given = {name for name, value in values.items() if value is not None}
        for name, each in self.declared.items():
            value = values.get(name, each.default)
            is_unset = value is None and each.default is None
            setattr(self, name, each.unset() if is_unset else each.check(name, value))
        self._check_together()

    @classmethod
    def where_set(cls, /, **flags: Any) -> Self:
        """None stands for a setting that is not set. Those of other classes are left out."""
        return cls(**{name: flags[name] for name in cls.declared if flags.get(name) is not None})

    @classmethod
    def variant(cls, keyword: str, **details: Any) -> Any:
        """For a command in which this setting differs, for example in its default."""
        return replace(cls.declared[keyword], **details)

    def _check_together(self) -> None:
        """Check how the values fit each other, and derive others. It must call `super()`."""


def flag_for(keyword: str) -> str:
    return _FLAGS.get(keyword) or "--" + keyword.replace("_", "-")


def at_commas(text: str) -> list[str]:
    return text.split(",")


def never_split(text: str) -> list[str]:
    return [text]  # A value may hold any separator.


def as_given(_: str, value: Any) -> Any:
    return value


@contextmanager
def importing_grpc(setting: str, feature: str = "this") -> Iterator[None]:
    from lease_identity.runtime.installs import to_get_extra, too_old

    extra = "grpc-probe" if setting == "probe" else "grpc"
    try:
        if not (found := extra == "grpc" and too_old("grpc")):
            yield
            return
        why = f", because grpcio {found} is too old"
    except ImportError as error:  # One that is too old can lack a name.
        why = "" if isinstance(error, ModuleNotFoundError) else f" ({error})"
    raise SettingError(setting, f"{feature} needs the '{extra}' extra{why}; {to_get_extra(extra)}")


def to_switch(setting: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise invalid(setting, value, "use True or False")
    return value


def switch(help: str, *flags: str) -> Any:
    return setting(to_switch, help, default=False, flags=flags)


def choice(help: str, *choices: str, **details: Any) -> Any:
    """Only for a command line, where click checks it."""
    return setting(as_given, help, choices=choices, **details)


def whole_number(help: str, most: int | None = None, **details: Any) -> Any:
    def check(keyword: str, value: int) -> int:
        if type(value) is not int or not 1 <= value <= (most or value):
            limit = "or more" if most is None else f"to {most}"
            raise invalid(keyword, value, f"use a whole number, 1 {limit}")
        return value

    def read(_: str, text: str) -> int | str:
        with suppress(ValueError):
            return int(text)
        return text

    return setting(check, help, metavar="N", read=read, **details)


StrPath = str | os.PathLike[str]


def to_path(setting: str, value: StrPath | None) -> str | None:
    if not isinstance(value, str | os.PathLike | None):
        raise SettingError(setting, f"use a file's path, not {type(value).__name__}")
    if value and is_file_content(os.fspath(value)):
        raise SettingError(setting, "it has content instead of a path; use a file's path")
    return None if value is None else os.fspath(value)


def to_seconds(setting: str, value: Duration) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    seconds = parse_duration(value) if isinstance(value, str) else None
    if seconds is None:
        raise invalid(setting, value, "examples: 500ms, 10s, 1h30m", "duration")
    return seconds


def to_timeout(setting: str, value: Duration, *, may_be_zero: bool = False) -> float:
    seconds = to_seconds(setting, value)
    if not (0 < seconds <= LONGEST_DURATION or (may_be_zero and seconds == 0)):
        least = "0 or more" if may_be_zero else "more than 0"
        raise invalid(setting, value, f"use {least} and at most {LONGEST_DURATION}s", "timeout")
    return seconds


class Address(NamedTuple):
    host: str  # "" is every interface.
    port: int

    @property
    def may_be_loopback(self) -> bool:
        """Whether a server that listens here may be reached through loopback."""
        with suppress(ValueError):
            address = ipaddress.ip_address(self.host)
            return address.is_loopback or address.is_unspecified
        return True

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(setting: str, text: str) -> Address | None:
    if str(text).lower() == "off":
        return None
    match = _ADDRESS.fullmatch(str(text))
    if match is None or int(match["port"]) > 65535:
        raise invalid(setting, text, "use HOST:PORT, :PORT (every interface) or off", "address")
    return Address(match["ipv6"] or match["host"], int(match["port"]))


def read_labels(setting: str, texts: Iterable[str]) -> dict[str, Any]:
    pairs = filter(None, map(str.strip, texts))
    return _mapping(setting, (_split(setting, pair) for pair in pairs))


def read_data(setting: str, texts: Iterable[str]) -> dict[str, Any]:
    return _mapping(setting, _data_pairs(setting, texts))


def read_lists(setting: str, texts: Iterable[str]) -> dict[str, Any]:
    """Like `read_data`, but a key may be repeated."""
    lists: dict[str, list[object]] = {}
    for key, value in _data_pairs(setting, texts):
        lists.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    return lists


def _data_pairs(setting: str, texts: Iterable[str]) -> Iterator[tuple[str, object]]:
    """A value may hold any separator, so a text is one KEY=VALUE, or else a JSON object."""
    for text in filter(str.strip, texts):
        if not text.lstrip().startswith("{"):
            key, value = _split(setting, text)
            yield key.strip(), value
            continue
        try:
            yield from json.loads(text, object_pairs_hook=tuple)
        except (ValueError, RecursionError) as error:
            problem = f"it starts with '{{', but is not valid JSON: {error}"
            raise SettingError(setting, problem) from None


def _split(setting: str, pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise SettingError(setting, f"{quoted(pair)} has no '='; use KEY=VALUE")
    return key, value


def _mapping(setting: str, pairs: Iterable[tuple[str, object]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) != value:
            raise SettingError(setting, f"{quoted(key)} has two values; use only one")
    return mapping


class LogSettings(Settings):
    log_format: str = choice(
        "The format of the log, which goes to stderr.", "text", "json", default="text"
    )
    log_level: str = choice(
        "Log messages of this level and above.", "debug", "info", "warning", "error", default="info"
    )
