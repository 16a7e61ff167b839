"""What a member's log must and must not contain."""

import re
from collections import Counter

from tests.faults.member import Member

_LINE = re.compile(r"\d{4}-\d\d-\d\dT\S+Z (DEBUG|INFO|WARNING) +(.+)")
_MOST_LINES = 40


def check_log(member: Member, most_repeats: int) -> None:
    """No credential, no traceback, no error, and no line per retry."""
    log = member.instance.log
    assert not [secret for secret in member.secrets if secret in log], f"{member} logs a credential"
    strange = [line for line in log.splitlines() if not _LINE.fullmatch(line)]
    assert not strange, f"{member} logs a traceback or an error: {strange[0]}"
    messages = [text for level, text in _LINE.findall(member.new_log) if level != "DEBUG"]
    assert len(messages) <= _MOST_LINES, f"{member} logs {len(messages)} lines"
    # Ports, versions and times differ from one retry to the next.
    warnings = Counter(re.sub(r"\d{4,}", "", each) for each in messages if "cannot" in each)
    repeated = {message: n for message, n in warnings.items() if n > most_repeats}
    assert not repeated, f"{member} repeats itself: {repeated}"


def wait_for_cause(member: Member, work: str, cause: str) -> None:
    member.instance.wait_for_log(rf"WARNING cannot {work}: .*({cause})")


def wait_for_recovery(member: Member, work: str, cause: str) -> None:
    """Wait until the log shows the start of the outage with its cause, and then its end."""
    member.instance.wait_for_log(
        rf"WARNING cannot {work}: .*({cause})(?s:.*)INFO +can {work} again, after", timeout=10
    )
