import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lease_identity.lease.naming import hostname_label, is_selector, stable_suffix
from lease_identity.runtime.text import printable
from tests.support.values import seeded

LABEL_VALUE = re.compile(r"(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])")
any_text = st.text(st.characters(exclude_categories=()), max_size=300)


@seeded
@given(any_text)
@example("a" * 64)
@example("node.example.com.")
@example("-")
@example("node\n")
def test_any_hostname_gives_a_valid_label(hostname):
    label = hostname_label(hostname)
    assert len(label) <= 63
    assert LABEL_VALUE.fullmatch(label)


@seeded
@given(any_text, any_text)
@example("a" * 100, "b")
def test_different_hostnames_stay_different(start, end):
    hostnames = {start, start + end, start + ".", " " + start, start.upper(), hostname_label(start)}
    assert len({hostname_label(hostname) for hostname in hostnames}) == len(hostnames)


def test_labels_are_the_same_in_every_release():
    assert hostname_label("Node-1.example.com") == "Node-1.example.com"
    assert hostname_label("Zoë's MacBook") == "Zo-s-MacBook_6wx4i4m5vii2y3lq"


@pytest.mark.parametrize(
    ("stable_id", "suffix"),
    [("vm", "wlv32tlttr4jl3gtroqexyxapa"), ("master-1", "wj467rbl25eeviqacfhvg2yvnm")],
)
def test_the_stable_hash_is_kube_apiservers(stable_id, suffix):
    assert stable_suffix(stable_id, "kube-apiserver") == suffix


@pytest.mark.parametrize(
    "text", ["a", "!a", "a=b", "a==b, c!=d", "a=", "x.io/a in (b, c),d notin (e)", "a>1"]
)
def test_selectors(text):
    assert is_selector(text)


@pytest.mark.parametrize("text", ["=b", "a=b,", "a in b", "a=b c", "a in (b", "a=b&watch=1"])
def test_wrong_selectors(text):
    assert not is_selector(text)


@seeded
@given(any_text)
def test_any_text_becomes_one_short_printable_line(text):
    line = printable(text, 40)
    assert line.isprintable()
    assert len(line) <= 40


def test_control_characters_are_escaped():
    assert printable("é\x1b[2J\n\u202e") == "é\\x1b[2J\\n\\u202e"
