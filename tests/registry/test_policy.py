"""What moving aliases asks of S3, against the shipped policy, and what it makes of S3's faults."""

import pytest

from tests.registry.shelf import OWNER, served, shelve
from tests.s3_policy import grants_of, grants_used
from traintender.publish.ledger import read_ledger
from traintender.publish.moves import promote, reject, roll_back, withdraw

pytestmark = pytest.mark.slow

FOR_RELEASING = ("ListEveryBucketOfTheFleetFile", "ReadPublishedModels", "MoveAliasesAndWithdraw")


def test_three_statements_grant_what_releasing_asks_of_s3_and_no_more(shop, s3, relay):
    store = shop.store(f"{s3}/models")
    a, b = shelve(store, "a"), shelve(store, "b")
    relay.calls.clear()
    promote(store, a, "production", OWNER)
    promote(store, b, "production", OWNER)
    roll_back(store, "production", OWNER)
    reject(store, b, "staging", OWNER)
    withdraw(store, b, OWNER)

    granted = grants_of(FOR_RELEASING)
    assert grants_used(relay.calls, granted, s3) == granted


def test_a_move_whose_answer_was_lost_is_not_taken_for_another_writers(shop, s3, relay):
    store, faults = shop.store(s3), ["unanswered"]
    sha256 = shelve(store, "a")
    with relay.meddling(lambda call: faults.pop() if faults and call.method == "PUT" else None):
        move = promote(store, sha256, "production", OWNER)
    assert (faults, read_ledger(store).decisions, served(store)) == ([], [move], "a")
