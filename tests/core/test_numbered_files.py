import pytest

from traintender.core.numbered_files import NumberedFiles


def test_a_number_goes_to_its_first_writer_who_may_repeat_itself(shop):
    store = shop.store("row")
    files = NumberedFiles(store)
    version = files.create(1, b"first")
    assert version == store.stat("000000001.json").version
    assert files.create(1, b"second") is None
    assert files.create(1, b"first") == version
    assert store.read("000000001.json") == b"first"


def test_only_the_rows_own_files_are_listed(shop):
    strays = ("000003.json", "xjournal/000003.json", ".journal/3.json", ".journal/000003.json.tmp")
    shop.put_all("row", dict.fromkeys((".journal/000002.json", ".journal/1000000.json", *strays), ""))
    store = shop.store("row")
    listed = NumberedFiles(store, ".journal", digits=6).among(store.index())
    assert {number: entry.path for number, entry in listed.items()} == {
        2: ".journal/000002.json",
        1_000_000: ".journal/1000000.json",
    }


def test_a_write_that_fails_is_not_taken_for_a_lost_race(shop):
    shop.put("row/journal", "a file in the folder's place")
    with pytest.raises(NotADirectoryError):
        NumberedFiles(shop.store("row"), "journal").create(1, b"first")
