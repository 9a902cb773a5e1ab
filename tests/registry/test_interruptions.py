"""Moves that are killed, and moves that race, in a folder and on a real S3 server."""

import itertools
import multiprocessing
import os
import signal

import pytest

from tests.registry.shelf import ADMIN, OWNER, served, shelve
from tests.servers import require
from traintender.core.errors import BadInputError
from traintender.core.review import review
from traintender.publish.ledger import read_ledger
from traintender.publish.moves import OvertakenError, promote, roll_back, withdraw
from traintender.publish.verify import verify

pytestmark = pytest.mark.slow
FORK = multiprocessing.get_context("fork")
LOST = 7


@pytest.fixture(params=["folder", "s3"])
def base(request):
    return request.getfixturevalue("s3") if request.param == "s3" else "models"


def mover(shop, address, move, around_write):
    """Make a move in another process, which calls `around_write` before and after each write."""

    def hook(**_):
        around_write()

    def work():
        store = shop.store(address)
        if address.startswith("s3://"):
            for moment in ("before-call", "after-call"):
                store.connect().meta.events.register(f"{moment}.s3.PutObject", hook)
        else:
            for name in ("link", "replace"):
                call = getattr(os, name)
                setattr(os, name, lambda *paths, call=call: (around_write(), call(*paths), around_write()))
        try:
            move(store)
        except BadInputError as error:
            os._exit(LOST if isinstance(error, OvertakenError) or "points at" in str(error) else 1)
        os._exit(0)

    process = FORK.Process(target=work)
    process.start()
    return process


@pytest.mark.parametrize("action", ["promote", "rollback"])
def test_a_kill_at_any_write_leaves_the_old_version_or_the_new_and_a_second_try_moves_once(shop, base, action):
    seen = []
    for last in itertools.count(1):
        store, writes = shop.store(address := f"{base}/{last}"), itertools.count(1)
        hashes = {run: shelve(store, run) for run in ("first", "new", "old")}
        for sha256 in hashes.values():
            promote(store, sha256, "production", OWNER)

        def move(store, new=hashes["new"]):
            return (
                promote(store, new, "production", ADMIN)
                if action == "promote"
                else roll_back(store, "production", ADMIN)
            )

        process = mover(shop, address, move, lambda: next(writes) == last and os.kill(os.getpid(), signal.SIGKILL))  # noqa: B023
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        seen.append(served(store))
        if served(store) == "old":
            move(store)
        assert (served(store), len(read_ledger(store).decisions)) == ("new", 4)
        assert not any(checked.faults for checked in verify(store, "models.json"))
    assert seen == ["old", "old", "old", "new"]  # around the ledger and the alias


def test_the_review_completes_a_move_that_was_killed(shop):
    shop.configure(trainings={"seg": {"path": "in", "publish_to": "models"}})
    store, writes = shop.store("models"), itertools.count(1)
    sha256 = shelve(store, "a")
    die = lambda: next(writes) == 2 and os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
    mover(shop, "models", lambda store: promote(store, sha256, "production", OWNER), die).join()
    assert served(store) is None
    review(shop.fleet.section("publish"))
    assert served(store) == "a"


@pytest.mark.parametrize("rival", ["promote", "withdraw", "other alias"])
def test_of_two_decisions_at_once_one_wins_unless_they_do_not_conflict(shop, base, rival):
    if base.startswith("s3://"):
        require("weed", "minio")  # moto checks the condition and writes in two steps
    store = shop.store(base)
    a, b = shelve(store, "a"), shelve(store, "b")
    rivals = {
        "promote": lambda store: promote(store, b, "production", ADMIN),
        "withdraw": lambda store: withdraw(store, a, ADMIN),
        "other alias": lambda store: promote(store, b, "staging", ADMIN),
    }
    both_writing, writes = FORK.Barrier(2, timeout=60), itertools.count()
    moves = (lambda store: promote(store, a, "production", OWNER), rivals[rival])
    twins = [mover(shop, base, move, lambda: next(writes) or both_writing.wait()) for move in moves]
    for twin in twins:
        twin.join()
    ended = (*(twin.exitcode for twin in twins), served(store), served(store, "staging"))
    assert (
        ended
        in {
            "promote": [(0, LOST, "a", None), (LOST, 0, "b", None)],
            "withdraw": [(0, LOST, "a", None), (LOST, 0, None, None)],
            "other alias": [(0, 0, "a", "b")],
        }[rival]
    )
