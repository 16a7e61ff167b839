"""The download's progress on stderr: bars on a terminal, a line per package when piped."""

import sys
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class DownloadDisplay:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("  {task.description}", markup=False),
            BarColumn(),
            DownloadColumn(),
            console=console,
            redirect_stdout=False,
        )
        self._animated = console.is_interactive
        self._tasks: dict[str, TaskID] = {}
        self._finished: set[str] = set()

    def __enter__(self) -> Self:
        if self._animated:
            self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._animated:
            self._bars.stop()

    def update(self, package: str, done: int, total: int | None) -> None:
        """`total` is None while the size is not known."""
        if self._animated:
            if package not in self._tasks:
                self._tasks[package] = self._bars.add_task(package, total=total)
            self._bars.update(self._tasks[package], completed=done, total=total)
        elif total is not None and done >= total and package not in self._finished:
            self._finished.add(package)
            say(f"  downloaded {package} ({total / 1e6:.1f} MB)")
