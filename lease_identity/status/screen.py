"""A table that is redrawn in a terminal, and always fits in it."""

from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from lease_identity.status.printer import warnings_of
from lease_identity.status.readings import Reading
from lease_identity.status.tables import Layout
from lease_identity.status.terminal import encodable, wants_colour
from lease_identity.view.rules.snapshot import explain_not_current

TICK_SECONDS = 0.5


class Screen:
    """With a `title`, it fills the terminal. Without one, it stays below the printed lines."""

    def __init__(self, layout: Layout, title: str = "") -> None:
        self._layout = layout
        self._title = title
        self._table = layout.new_table(colour=wants_colour())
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
        head = [_unwrapped(encodable(line)) for line in (self._title, *warnings_of(reading))]
        if reading.not_current:
            body = [Text(encodable(explain_not_current(reading.not_current)))]
        elif reading.why_empty:
            body = [Text(line) for line in (reading.why_empty, *self._layout.footer(reading))]
        else:
            body = self._table_and_footer(reading, above=len(head))
        self._live.start()  # Not started earlier, because a login may be prompting the user.
        self._live.update(Group(*head, *body), refresh=True)

    def _table_and_footer(self, reading: Reading, above: int) -> list[Text]:
        layout, (width, height) = self._layout, self._console.size
        subjects = [*layout.subjects(reading).values()]
        footer = [*self._missing(reading), *map(Text, layout.footer(reading))]
        room = height - above - layout.headers - sum(map(self._height, footer))
        if len(subjects) > room:
            subjects.sort(key=layout.is_fine)
        self._table.add_columns_for(subjects[: max(0, room)])
        rows = [*map(self._table.row, subjects[: max(0, room)])]
        lines = self._table.lines(rows, width, header=layout.headers)
        # `-o wide` never fits. Otherwise only a very long name wraps, and that is not cut.
        texts = [_unwrapped(line) if layout.wide else Text.from_ansi(line) for line in lines]
        shown = min(len(rows), room // max(map(self._height, texts), default=1))
        if shown < len(subjects):
            shown = max(0, shown - 1)
            footer.insert(0, Text(f"... and {len(subjects) - shown:,} more"))
        return texts[: shown + layout.headers] + footer

    def _missing(self, reading: Reading) -> list[Text]:
        lines, room = [*self._layout.missing(reading).values()], max(2, self._console.height // 3)
        if len(lines) > room:
            lines[room - 1 :] = [f"... and {len(lines) - room + 1:,} more missing pods"]
        return [*map(_unwrapped, lines)]

    def _height(self, line: Text) -> int:
        return 1 if line.no_wrap else len(line.wrap(self._console, self._console.width))


def _unwrapped(lines: str) -> Text:
    return Text.from_ansi(lines, no_wrap=True, overflow="crop")
