"""Brings what earlier releases stored up to date as it is loaded. No other code knows of them.

Scenarios, cases, recipes and corpora have only gained optional keys, and so need nothing.
"""

from turncheck.store.record import RunRecord
from turncheck.system import redaction


def upgrade_run(record: RunRecord) -> None:
    """The first release stored secrets as they were typed."""
    redaction.learn([*record.command, *(flag for case in record.cases for flag in case.flags)])
