"""`make bench`, or `make bench ARGS="deletion scale"` for some of it."""

import argparse
import os
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.table import Table

from benchmarks import (
    claims,
    compare,
    data,
    deletion,
    gate,
    groups,
    growth,
    handover,
    keys,
    limit,
    members,
    requests,
    rig,
    scale,
    sharded,
    soak,
    tenants,
)

BENCHMARKS = {
    "deletion": deletion,
    "scale": scale,
    "members": members,
    "soak": soak,
    "limit": limit,
    "data": data,
    "growth": growth,
    "groups": groups,
    "tenants": tenants,
    "requests": requests,
    "handover": handover,
    "keys": keys,
    "sharded": sharded,
    "claims": claims,
    "gate": gate,
    "compare": compare,
}
BY_DEFAULT = ["deletion", "scale", "members", "soak"]
# These two mostly wait, and measure no elapsed time.
SIDE_BY_SIDE = ["members", "soak"]


def run(name: str) -> list[rig.Row]:
    print(f"measuring: {name}", file=sys.stderr)
    with rig.new_plane() as plane:
        return BENCHMARKS[name].measure(plane)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks")
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(BENCHMARKS)}")
    names = parser.parse_args().names or BY_DEFAULT
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")

    began = time.monotonic()
    results = [run(name) for name in names if name not in SIDE_BY_SIDE]
    with ThreadPoolExecutor() as pool:
        results += pool.map(run, [name for name in names if name in SIDE_BY_SIDE])

    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    caption = f"{machine}; took {time.monotonic() - began:.0f} s"
    table = Table("Measure", "Result", "Goal", "", caption=caption, box=None)
    for row in (row for rows in results for row in rows):
        verdict = {True: "met", False: "MISSED", None: ""}[row.met]
        table.add_row(row.measure, row.result, row.goal, verdict)
    Console(width=120, highlight=False).print(table)


if __name__ == "__main__":
    main()
