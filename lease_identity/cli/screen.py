"""A table that is redrawn in a terminal, and always fits in it."""

from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from lease_identity.cli.printer import not_current
from lease_identity.cli.tables import Table, by_hostname, summary
from lease_identity.cli.terminal import encodable, wants_colour
from lease_identity.core.state import State
from lease_identity.watch.readings import Reading

TICK_SECONDS = 0.5


class Screen:
    """With a `title`, it fills the terminal. Without one, it stays below the printed lines."""

    def __init__(self, expected: int | None, *, wide: bool = False, title: str = "") -> None:
        self._expected = expected
        self._title = title
        self._table = Table(wide=wide, colour=wants_colour())
        self._console = Console(force_terminal=True, force_interactive=True)
        self._live = Live(
            console=self._console, screen=bool(title), auto_refresh=False, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def say(self, line: str) -> None:
        self._console.print(Text.from_ansi(line), soft_wrap=True)

    def show(self, reading: Reading) -> None:
        head = [_unwrapped(self._title)]
        if reading.why_late:
            head.append(_unwrapped(encodable(reading.why_late)))
        if reading.not_current:
            body = Text(encodable(not_current(reading.not_current)))
        elif reading.why_empty:
            body = Text(f"{reading.why_empty}\n{summary([], self._expected)}")
        else:
            body = _unwrapped("\n".join(self._lines(reading, above=len(head))))
        self._live.start()  # Not started earlier, because a login may be prompting the user.
        self._live.update(Group(*head, body), refresh=True)

    def _lines(self, reading: Reading, above: int) -> list[str]:
        width, height = self._console.size
        members = by_hostname(reading.members)
        footer = [summary(members, self._expected)]
        room = height - above - 2  # The header and the summary.
        if len(members) > room:
            members.sort(key=lambda member: member.state is State.LIVE)
            shown = max(0, room - 1)
            footer.insert(0, f"... and {len(members) - shown:,} more")
            del members[shown:]
        self._table.add_columns_for(members)
        rows = [self._table.header, *map(self._table.row, members)] if members else []
        return self._table.lines(rows, width, cropped=True) + footer


def _unwrapped(lines: str) -> Text:
    return Text.from_ansi(lines, no_wrap=True, overflow="crop")
