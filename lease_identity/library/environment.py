"""The keywords of `Identity`, from the environment variables of `hold`."""

import os
from collections.abc import Callable, Collection
from typing import Any

import click

from lease_identity.runtime.flags import variable_for, variable_warnings
from lease_identity.runtime.logs import log
from lease_identity.runtime.settings import SettingError, read_data, read_labels
from lease_identity.runtime.text import quoted

_TEXTS = (
    *("group", "namespace", "hostname", "renew_interval", "lease_duration", "stable_id"),
    *("pod", "pod_uid", "container", "server_container", "address"),
    *("probe", "probe_ca", "probe_cert", "probe_key", "probe_timeout", "kubeconfig", "context"),
)
READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(_TEXTS, str),
    **dict.fromkeys(("release", "stats", "probe_insecure"), click.BOOL),
    "probe_failures": click.INT,
    "labels": lambda text: read_labels(text.split(",")),
    "data": lambda text: read_data([text]),
}


def read_environment(overridden: Collection[str]) -> dict[str, Any]:
    """An empty variable counts as not set. One that an `Identity` cannot use gets a warning."""
    for warning in variable_warnings([*map(variable_for, READERS)], "is not a setting of Identity"):
        log.warning("%s", warning, extra={"event": "unknown_variable"})
    keywords = {}
    for keyword, read in READERS.items():
        if keyword in overridden or not (text := os.environ.get(variable_for(keyword))):
            continue
        try:
            keywords[keyword] = read(text)
        except click.BadParameter:
            form = "true or false" if read is click.BOOL else "a whole number"
            raise SettingError(keyword, f"{quoted(text)} is not valid; use {form}") from None
    return keywords
