"""The demo's output: one live table in a terminal, or a table after each result in a pipe."""

import click

from lease_identity.status.readings import Reading
from lease_identity.status.screen import Screen
from lease_identity.status.tables import Layout
from lease_identity.status.terminal import wants_colour, write


class DemoDisplay:
    def __init__(self, screen: Screen | None) -> None:
        self.live = screen is not None
        self._screen = screen

    def heading(self, title: str, *notes: str) -> None:
        title = click.style(title, bold=True) if wants_colour() else title
        self._say("", title, *(f"   {note}" for note in notes))

    def outcome(self, line: str, reading: Reading) -> None:
        self._say(f"   {line}")
        if not self._screen:
            layout = Layout()
            table, members = layout.new_table(colour=False), [*layout.subjects(reading).values()]
            table.add_columns_for(members)
            lines = table.lines([*map(table.row, members)]) + layout.footer(reading)
            write(*(f"     {line}" for line in lines))

    def show(self, reading: Reading) -> None:
        if self._screen:
            self._screen.show(reading)

    def _say(self, *lines: str) -> None:
        (self._screen.say if self._screen else write)("\n".join(lines))
