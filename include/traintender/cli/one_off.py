"""What the commands that need no fleet file have in common."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from traintender.cli.terminal import console, plain
from traintender.core.findings import Concern
from traintender.core.ledger import Ledger
from traintender.core.places import Places
from traintender.core.review import UNDONE
from traintender.core.storage.bucket import default_client


def here() -> Places:
    return Places(Path.cwd(), cache(default_client))


def finish(ledger: Ledger, concerns: Iterable[Concern]) -> bool:
    """Print the remarks, apart from the results. Returns whether every file could be read."""
    concerns = list(concerns)
    remarks = [*ledger.notes, *(f"left out {item.path}: {item.reason}" for item in ledger.left_out)]
    for remark in (*remarks, *(f"{concern.severity}: {concern.message}" for concern in concerns)):
        console(stderr=True).print(plain(remark))
    return not any(item.unreadable for item in ledger.left_out) and not any(one.kind in UNDONE for one in concerns)
