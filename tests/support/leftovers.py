"""What a program leaves behind."""

from pathlib import Path

import psutil


def processes(folder: Path, word: str = "") -> list[psutil.Process]:
    """Those that have the folder, and the word, on their command line."""
    running = psutil.process_iter(["cmdline", "name"])
    lines = {each: " ".join(each.info["cmdline"] or ()) for each in running}
    return [each for each, line in lines.items() if str(folder) in line and word in line]


def programs(folder: Path) -> list[str]:
    return [each.info["name"] for each in processes(folder)]


def leftovers(folder: Path) -> list[str | Path]:
    return [*programs(folder), *folder.iterdir()]


def folders(cache: Path) -> list[Path]:
    return [path for path in cache.glob("*") if path.is_dir()]
