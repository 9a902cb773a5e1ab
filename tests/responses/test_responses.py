import pytest

from tests.samples import lines, word_tokenizer, words


def measure(shop, files, **settings):
    shop.configure(responses={"math": {"path": "in", "tokenizer": "tok", **settings}})
    shop.put("tok/tokenizer.json", word_tokenizer())
    shop.put_all("in", files)
    return shop.run("responses")["math"]


def report(shop):
    return shop.report("responses/math/report.json")


def test_lengths_overall_by_k_and_by_topic(shop):
    first = [
        {"id": 1, "t": "algebra", "response": [words(2), words(10)]},
        {"id": 2, "t": "logic", "response": words(4)},
    ]
    second = lines({"id": "1", "t": "algebra", "response": words(30)}, {"id": 2, "t": "logic", "response": ""})
    measure(shop, {"b.jsonl": second, "a.json": first}, topic_field="t", ks=[2, 1])
    found = report(shop)
    assert found["overall"] == {"count": 5, "mean": 9.2, "median": 4, "max": 30}
    assert found["by_k"] == {
        "1": {"count": 2, "mean": 3, "median": 3, "max": 4},
        "2": {"count": 4, "mean": 4, "median": 3, "max": 10},
    }
    assert {topic: (one["count"], one["mean"]) for topic, one in found["by_topic"].items()} == {
        "algebra": (3, 14),
        "logic": (2, 2),
    }


def test_each_topic_has_a_histogram_whatever_its_name(shop):
    topics = ["I/O", "$x^$", "../up", "数学", None]
    measure(shop, {"a.json": [{"t": topic, "response": "a b"} for topic in topics]}, topic_field="t")
    folder = shop.root / "out/responses/math"
    drawn = {folder / one["histogram"] for one in report(shop)["by_topic"].values()}
    assert len(drawn) == 5
    assert drawn == set((folder / "histograms").iterdir())
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in drawn)
    measure(shop, {"a.json": [{"t": "left", "response": "a"}]}, topic_field="t")
    assert [path.name for path in (folder / "histograms").iterdir()] == ["left_histogram.png"]


def test_rows_as_they_really_come(shop):
    def row(content):
        return {"choices": [{"message": {"content": content}}]}

    text = lines(row("half an emoji \ud83d"), row(None), "total", row("a")).replace("\n", "\r\n\r\n")
    measure(shop, {"a.jsonl": text.encode("utf-8-sig")}, text_field="choices.0.message.content", ks=[1])
    found = report(shop)
    assert found["overall"] == found["by_k"]["1"] == {"count": 2, "mean": 2.5, "median": 2.5, "max": 4}
    assert found["skipped"] == {"`choices.0.message.content` is missing or null": 1, "not an object": 1}


@pytest.mark.parametrize("key", ["text_field", "id_field", "topic_field"])
def test_a_wrong_field_name_gets_the_fields_that_are_there(shop, key):
    receipt = measure(shop, {"a.json": [{"response": "a", "doc": {"type": "x"}}]}, **{key: "zzz"})
    assert receipt.outcome == "failed"
    assert "a.json: no row has a value at `zzz`; choose from: doc.type, response" in receipt.headline


def test_a_corrupt_file_is_named_and_the_rest_are_counted(shop):
    measure(shop, {"a.jsonl": lines({"response": "a"}), "b.jsonl": lines({"response": "a b"}) + '{"resp'})
    assert report(shop)["overall"]["count"] == 1
    assert "b.jsonl: line 2: not valid JSON" in shop.summary.findings[0].message


def test_a_changed_tokenizer_is_noticed_and_a_broken_one_named(shop):
    measure(shop, {"a.json": [{"response": "a"}]})
    shop.put("tok/tokenizer.json", "{}")
    assert "tok/tokenizer.json: not a tokenizer.json" in shop.run("responses")["math"].headline


def test_a_tokenizer_without_tokenizer_json_goes_through_transformers(shop):
    vocabulary = "[UNK]\n[CLS]\n[SEP]\n[PAD]\n[MASK]\nun\n##tie\n"
    shop.put_all("bert", {"tokenizer_config.json": {"tokenizer_class": "BertTokenizer"}, "vocab.txt": vocabulary})
    measure(shop, {"a.json": [{"response": "untie untie"}]}, tokenizer="bert")
    assert report(shop)["overall"]["max"] == 4
