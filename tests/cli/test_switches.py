"""Releases of click differ in how they read a switch's variable, so `make bounds` runs this."""

import pytest

from lease_identity import SettingError
from lease_identity.library.settings import SidecarSettings
from lease_identity.runtime.flags import read_variables, variable_for


@pytest.mark.parametrize("keyword", ["stats", "release"])  # Off and on by default.
def test_a_variable_turns_a_switch_on_or_off_or_is_refused(keyword, monkeypatch):
    def read(text):
        monkeypatch.setenv(variable_for(keyword), text)
        return read_variables(SidecarSettings, [])[keyword]

    assert [*map(read, ["true", "1", "ON", "false", "0", "Off"])] == [True] * 3 + [False] * 3
    with pytest.raises(SettingError, match="use true or false"):
        read("nonsense")
