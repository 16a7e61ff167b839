"""The columns that appear only if a member has a value for them, and if there is room."""

import pytest

from lease_identity.lease.down_note import DownNote
from lease_identity.lease.key_report import KeyReport, Place, Role, key_digest, write_key_report
from lease_identity.lease.profile import Profile
from lease_identity.pods.attendance import Roll
from lease_identity.pods.rules.missing import MissingPod, Reason
from lease_identity.status.keys import with_keys
from lease_identity.status.printer import Printer
from lease_identity.status.readings import GroupReading, Reading
from lease_identity.status.tables import Layout
from lease_identity.view.rules.member import describe
from lease_identity.view.rules.state import observe
from lease_identity.view.settings import make_scope
from tests.status.helpers import words
from tests.support.values import at, lease, make_profile

HEADER = ["NAME", "HOSTNAME", "STATE", "RENEWED", "EXPIRES"]
CRASH = DownNote("OOMKilled", "", ended=True)


def member(name="a", down=None, labels=(), **profile):
    fields = {"profile": make_profile("ns", **profile), "down": down, "labels": labels}
    return describe(observe(lease(name, namespace="ns", **fields), None, at(0), 10), 0)


def key_taker(place=None, held="", *, age=0, down=None, only="", **profile):
    digests = frozenset(map(key_digest, held))
    report = place and write_key_report(KeyReport(1, place, 1, digests, role=Role(only)))
    profile = Profile(**{"takes_keys": True, "key_report": report} | profile)
    observed = observe(lease(profile=profile, down=down), None, at(0), 10)
    return with_keys(describe(observed, age), observed, age)


def lines(*members, wide=False, **layout):
    table = Layout(wide=wide).new_table(colour=False)
    table.add_columns_for(members)
    return table.lines([*map(table.row, members)], **layout)


def test_new_columns_come_at_the_end_and_each_cell_is_one_word():
    forged = member("b", DownNote("a b\n", "", False), pod="other/p", data={"version": "1 \x1b[2J"})
    table = lines(member(pod="p", labels=(("version", "7"),)), forged, member("c"))
    assert [row[5:] for row in words("\n".join(table))] == [
        ["POD", "VERSION", "REASON"],
        ["p", "7", "<none>"],
        ["other/p", r"1\x20\x1b[2J", r"a\x20b\n"],
        ["<none>"] * 3,
    ]
    assert lines(member(down=CRASH))[0].split() == [*HEADER, "REASON"]


def test_a_watch_in_a_pipe_prints_the_header_again_for_a_new_column(capsys):
    printer = Printer(make_scope(), "table", Layout(), watch=True)
    for members in ([member(pod="p")], [member(pod="p", down=CRASH)], []):
        printer.show(Reading([GroupReading(make_scope().main_group, members)]))
    rows = [row for row in words(capsys.readouterr().out) if not row[0].isdecimal()]
    assert [row[2:3] + row[5:] for row in rows] == [
        ["STATE", "POD"],
        ["live", "p"],
        ["STATE", "POD", "REASON"],
        ["stale", "p", "OOMKilled"],
        ["gone", "p", "-"],
    ]


@pytest.mark.parametrize(
    ("subject", "cell"),
    [
        (key_taker(Place.IN), "yes"),
        (key_taker(), "yes"),
        (key_taker(key_report="{"), "yes"),
        (key_taker(Place.WAITING), "waiting"),
        (key_taker(Place.IN, "ab"), "yes,held=2"),
        (key_taker(Place.LEAVING, "abc"), "leaving,held=3"),
        (key_taker(Place.IN, only="0a"), "yes,one-key"),
        (key_taker(Place.IN, "a", only="0a"), "yes,one-key,held=1"),
        (key_taker(Place.OUT, draining=True), "draining"),
        (key_taker(Place.IN, "ab", age=25), "late"),
        (key_taker(Place.IN, "ab", age=45), "down"),
        (key_taker(Place.LEAVING, "ab", down=CRASH), "down"),
        (key_taker(Place.OUT), "<none>"),
        (key_taker(Place.WAITING, takes_keys=False), "<none>"),
        (key_taker(takes_keys=False, draining=True), "<none>"),
    ],
)
def test_wide_shows_who_takes_keys(subject, cell):
    header, row, _ = lines(subject, key_taker(), wide=True)
    assert (header.split()[-1], row.split()[-1]) == ("KEYS", cell)


def test_the_column_keys_needs_wide_and_a_member_that_takes_keys():
    assert "KEYS" not in lines(key_taker())[0] + lines(member(), wide=True)[0]


@pytest.mark.parametrize(("output", "times"), [("wide", 2), ("table", 1), ("json", 1)])
def test_a_handover_is_a_change_only_in_a_watch_that_shows_it(capsys, output, times):
    printer = Printer(make_scope(), output, Layout(wide=output == "wide"), watch=True)
    for each in (key_taker(Place.WAITING), key_taker(Place.IN), key_taker(Place.IN, age=5)):
        printer.show(Reading([GroupReading(make_scope().main_group, [each])]))
    assert sum("host" in line for line in capsys.readouterr().out.splitlines()) == times


@pytest.mark.parametrize("gap", ["the members", "the pods"])
def test_a_watch_says_that_a_pod_is_no_longer_missing_also_after_a_gap(capsys, gap):
    def reading(missing):
        return Reading([GroupReading(make_scope().main_group, [], roll=Roll(0, missing, False))])

    printer = Printer(make_scope(), "table", Layout(), watch=True)
    printer.show(reading([MissingPod("p", None, Reason.STARTING, "", 1, stuck=False)]))
    printer.show(reading(None) if gap == "the pods" else Reading([], not_current="an outage"))
    assert "no longer" not in capsys.readouterr().out
    printer.show(reading([]))
    assert "no longer missing: p\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("length", "columns"),
    [
        (30, "NAME HOSTNAME STATE POD REASON"),
        (51, "NAME STATE RENEWED REASON"),
        (100, "NAME STATE"),
    ],
)
def test_a_narrow_terminal_drops_columns_and_shortens_nothing(length, columns):
    crashed = member("a" * length, CRASH, pod="web-7d9c6b5f4-x2x", data={"version": "1.2.3+abc"})
    header, row = lines(crashed, room=80)
    assert header.split() == columns.split()
    assert set(row.split()) < set(lines(crashed)[1].split())
    assert len(row) <= max(80, length + 9)
