"""Aliases and withdrawals, through the commands and the functions behind them."""

import getpass
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.registry.shelf import ADMIN, OWNER, indexed, served, shelve
from tests.workshop import strict_json
from traintender.cli.app import app
from traintender.core.errors import BadInputError, UnavailableError, UsageError
from traintender.core.storage.folder import Folder
from traintender.publish.aliases import write_aliases
from traintender.publish.ledger import read_ledger
from traintender.publish.moves import OvertakenError, promote, roll_back, withdraw
from traintender.publish.verify import verify


@pytest.fixture
def store(shop):
    return shop.store("models")


def models(*arguments):
    return CliRunner().invoke(app, ["models", *arguments], catch_exceptions=False).stdout


@pytest.mark.parametrize("where", ["folder", pytest.param("s3", marks=pytest.mark.slow)])
def test_the_commands_promote_roll_back_withdraw_and_list(shop, request, where):
    store = shop.store(request.getfixturevalue("s3") if where == "s3" else "models")
    a, b = shelve(store, "a", loss=2.0), shelve(store, "b", loss=1.0)
    models("promote", store.address, a[:6], "--alias", "production", "--reason", "first")
    said = models("promote", store.address, b[:6].upper(), "--alias", "production", "--reason", "lower loss")
    assert f"{getpass.getuser()} promoted b ({b[:8]}) to production: lower loss" in said
    alias = strict_json(store.read("aliases/production.json"))
    assert alias.items() >= strict_json(store.read("models.json"))["models"][1].items()
    assert (alias["sha256"], alias["moved_by"], alias["moved_because"]) == (b, getpass.getuser(), "lower loss")

    models("rollback", store.address, "--alias", "production", "--reason", "it swears")
    models("withdraw", store.address, b[:6], "--reason", "for good")
    assert (served(store), indexed(store), store.read("b/model.pth")) == ("a", ["a"], b"the weights of b")
    listed = strict_json(models("list", store.address, "--json"))
    assert [(one["config"], one["state"], one["aliases"]) for one in listed["versions"]] == [
        ("b", "withdrawn", []),
        ("a", "published", ["production"]),
    ]
    assert [one["action"] for one in listed["decisions"]] == ["promote", "promote", "rollback", "withdraw"]
    assert f"production  {a[:8]}  {store.address}/aliases/production.json" in models("list", store.address)
    assert [checked.faults for checked in verify(store, "models.json")] == [[]]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(None, "is gone"), (b"short", "has 5 bytes"), (b"the weights of X", "has another SHA-256")],
)
def test_no_alias_is_moved_to_missing_or_damaged_weights(store, damage, cause):
    a, b = shelve(store, "a"), shelve(store, "b")
    promote(store, a, "production", OWNER)
    promote(store, b, "production", OWNER)
    store.write("a/model.pth", damage) if damage else store.delete("a/model.pth")
    with pytest.raises(BadInputError, match=f"a/model.pth {cause}"):
        promote(store, a, "staging", OWNER)
    with pytest.raises(BadInputError, match="withdraw it so that a rollback skips it"):
        roll_back(store, "production", OWNER)
    assert (served(store), served(store, "staging")) == ("b", None)


def test_a_version_that_an_alias_holds_is_not_withdrawn_and_a_withdrawn_one_is_not_promoted(store):
    a, b = shelve(store, "a"), shelve(store, "b")
    promote(store, a, "production", OWNER)
    with pytest.raises(BadInputError, match="`production` points at a"):
        withdraw(store, a, ADMIN)
    assert (withdraw(store, b, ADMIN).by, withdraw(store, b, OWNER)) == ("admin", None)
    with pytest.raises(BadInputError, match=r"withdrawn for good\. admin withdrew b"):
        promote(store, b, "production", OWNER)


@pytest.mark.parametrize("alias", ["", "../models", "a/b", ".hidden", "Production", "x.manifest", "a" * 65])
def test_an_alias_is_a_plain_name(store, alias):
    with pytest.raises(UsageError, match="an alias is a name such as"):
        promote(store, shelve(store, "a"), alias, OWNER)


def test_a_version_must_be_named_without_doubt(store):
    starts = [shelve(store, run)[0] for run in "abcdefgh"]
    with pytest.raises(UsageError, match="starts several versions"):
        promote(store, max(starts, key=starts.count), "production", OWNER)
    with pytest.raises(UsageError, match="start of its SHA-256"):
        promote(store, "", "production", OWNER)
    with pytest.raises(BadInputError, match="starts with `xyz`"):
        promote(store, "xyz", "production", OWNER)


def test_a_move_that_saw_an_earlier_state_is_told_who_was_first(store):
    a, b = shelve(store, "a"), shelve(store, "b")
    promote(store, a, "production", OWNER)
    with pytest.raises(OvertakenError, match="owner promoted a"):
        promote(store, b, "production", ADMIN, after=0)
    assert served(store) == "a"


@pytest.mark.parametrize(
    ("number", "content", "cause"),
    [
        (1, b"{", "is damaged"),
        (1, None, "is gone"),
        (2, None, "shows the move 2"),
        (2, b'{"format_version": 9}', "later"),
    ],
)
def test_a_ledger_that_is_damaged_is_reported_and_moves_no_alias(store, number, content, cause):
    for run in "ab":
        promote(store, shelve(store, run), "production", OWNER)
    path = f"registry/{number:09d}.json"
    store.write(path, content) if content else store.delete(path)
    with pytest.raises(UnavailableError, match=cause):
        write_aliases(store)
    assert served(store) == "b"


def test_a_damaged_alias_is_found_by_verify_and_written_again(store):
    promote(store, shelve(store, "a"), "production", OWNER)
    store.write("aliases/production.json", b"[")
    assert "does not show its last move" in list(verify(store, "models.json"))[-1].faults[0]
    write_aliases(store)
    assert served(store) == "a"


def test_a_copy_of_a_destination_is_sound_unless_an_alias_leads_to_other_weights(shop, store):
    promote(store, shelve(store, "a"), "production", OWNER)
    copy = Folder(shutil.copytree(shop.root / "models", shop.root / "backup"))
    assert [checked.faults for checked in verify(copy, "models.json")] == [[]]
    copy.write("aliases/production.json", copy.read("aliases/production.json").replace(b"a/model.pth", b"b/model.pth"))
    assert "does not show its last move" in list(verify(copy, "models.json"))[-1].faults[0]


def test_rollbacks_walk_further_back_and_skip_what_was_withdrawn(store):
    hashes = {run: shelve(store, run) for run in "abcd"}
    for sha256 in hashes.values():
        promote(store, sha256, "production", OWNER)
    withdraw(store, hashes["b"], OWNER)
    assert [roll_back(store, "production", OWNER).version.config for _ in range(2)] == ["c", "a"]
    with pytest.raises(BadInputError, match="no earlier version"):
        roll_back(store, "production", OWNER)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from(["promote", "promote", "back", "withdraw"]), st.sampled_from("abc")), max_size=12
    )
)
def test_any_sequence_of_decisions_agrees_with_a_plain_list_of_holders(steps):
    with tempfile.TemporaryDirectory() as folder:
        store = Folder(Path(folder))
        hashes, holders, gone = {run: shelve(store, run) for run in "abc"}, [], set()
        for action, run in steps:
            before = len(read_ledger(store).decisions)
            try:
                if action == "promote":
                    promote(store, hashes[run], "production", OWNER)
                elif action == "back":
                    roll_back(store, "production", OWNER)
                else:
                    withdraw(store, hashes[run], OWNER)
            except BadInputError:
                assert len(read_ledger(store).decisions) == before
            if action == "promote" and run not in gone:
                holders.append(run)
            elif action == "back":
                holders = [one for one in holders if one != holders[-1] and one not in gone] or holders
            elif action == "withdraw" and [run] != holders[-1:]:
                gone.add(run)
            assert (served(store), set(indexed(store))) == (holders[-1] if holders else None, set("abc") - gone)
