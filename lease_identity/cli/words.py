"""Accepts a command line as kubectl would: flags before the command, `-o=wide`, `--watch=true`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice

import click

Options = Mapping[str, click.Option]


def as_click_expects(
    cli: click.Group, words: Sequence[str], default: str | None = None
) -> list[str]:
    """`default` is the command to use if there are only flags."""
    if not words:
        return [] if default is None else [default]
    if words[0] in ("-h", "--help", "--version"):
        return [*words]
    before, rest = _split_at_command(_options_of(*cli.commands.values()), words)
    if not rest and default is None:
        if "-h" in before or "--help" in before:
            return ["--help"]
        raise click.UsageError(f"a command is missing; choose from {', '.join(cli.commands)}")
    name, *after = rest or [str(default)]
    if (command := cli.commands.get(name)) is None:
        if default is not None and not get_close_matches(name, cli.commands):
            raise click.UsageError(f"{name!r} is not a command; did you mean '{default} {name}'?")
        return [name, *before, *after]
    return [name, *_normalized(_options_of(command), [*before, *after])]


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
    while index < len(words) and words[index].startswith("-"):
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
