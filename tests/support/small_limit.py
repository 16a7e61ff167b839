"""Runs the command with a limit that a test can reach."""

import sys

LIMIT = 20
# Replaces `python -m lease_identity`, which is passed as the first three arguments.
_MAIN = f"""
import sys
from lease_identity.cli.main import main
from lease_identity.view.rules import groups, room
%s = {LIMIT}
del sys.argv[1:4]
main()
"""
WITH_A_SMALL_LIMIT = [sys.executable, "-c", _MAIN % "room.MOST_LEASES_IN_GROUP"]
WITH_FEW_GROUPS = [sys.executable, "-c", _MAIN % "groups.MOST_GROUPS"]
