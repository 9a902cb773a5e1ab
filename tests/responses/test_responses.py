import gzip
import io
import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import lines, word_tokenizer, words
from traintender.core.errors import UnavailableError
from traintender.core.limits import LONGEST_RESPONSE
from traintender.responses import stream


def measure(shop, files, **settings):
    shop.configure(responses={"math": {"path": "in", "tokenizer": "tok", **settings}})
    shop.put("tok/tokenizer.json", word_tokenizer())
    shop.put_all("in", files)
    return shop.run("responses")["math"]


def basics(figures):
    return [figures[key] for key in ("count", "mean", "median", "max")]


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
    assert basics(found["overall"]) == [5, 9.2, 4, 30]
    assert [found["overall"][key] for key in ("p25", "p75", "p90", "cap_share")] == [2, 10, pytest.approx(22), None]
    assert {k: basics(one) for k, one in found["by_k"].items()} == {"1": [2, 3, 3, 4], "2": [4, 4, 3, 10]}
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
    assert basics(found["overall"]) == basics(found["by_k"]["1"]) == [2, 2.5, 2.5, 4]
    assert found["skipped"] == {"`choices.0.message.content` is missing or null": 1, "not an object": 1}


@pytest.mark.parametrize("key", ["text_field", "id_field", "topic_field"])
def test_a_wrong_field_name_gets_the_fields_that_are_there(shop, key):
    receipt = measure(shop, {"a.json": [{"response": "a", "doc": {"type": "x"}}]}, **{key: "zzz"})
    assert receipt.outcome == "failed"
    assert "a.json: no row has a value at `zzz`; its fields are: response, doc.type" in receipt.headline


@pytest.mark.parametrize(
    ("name", "content", "count", "cause"),
    [
        ("b.jsonl", lines({"response": "a b"}) + '{"resp', 2, "line 2 is not valid JSON"),
        ("b.json", '[{"response": "a"}, {"resp', 1, "row 2 is not valid JSON, is cut off"),
        ("b.json", '[{"response": "a"}] [', 1, "more follows the array's end"),
        ("b.jsonl.gz", gzip.compress(lines({"response": "a"}).encode())[:-6], 1, "not a whole gzip file"),
        ("b.jsonl", '{"response": "é"}'.encode("latin-1"), 1, "line 1 is not UTF-8"),
        ("b.json", '[{"response": "é"}]'.encode("latin-1"), 1, "not UTF-8"),
        ("b.jsonl", '{"response": "a"}\n{"response": "é'.encode()[:-1], 2, "line 2 is not UTF-8"),
        ("b.jsonl", '{\n "response": "a"\n}\n' * 2, 1, "expected an array of rows, or each row on one line"),
        ("b.json", "[]", 1, "it holds no rows"),
    ],
    ids=[
        "torn line",
        "torn array",
        "two arrays",
        "torn gzip",
        "latin-1",
        "latin-1 array",
        "torn character",
        "indented rows",
        "empty",
    ],
)
def test_a_corrupt_file_is_named_and_the_rest_are_counted(shop, name, content, count, cause):
    measure(shop, {"a.jsonl": lines({"response": "a"}), "results.json": '{\n  "acc": 1\n}', name: content})
    assert report(shop)["overall"]["count"] == count
    (finding,) = shop.summary.findings
    assert f"{name}: {cause}" in finding.message


def test_a_changed_tokenizer_is_noticed_and_a_broken_one_named(shop):
    measure(shop, {"a.json": [{"response": "a"}]})
    shop.put("tok/tokenizer.json", "{}")
    assert "tok/tokenizer.json: not a tokenizer.json" in shop.run("responses")["math"].headline


@pytest.mark.slow
def test_a_tokenizer_without_tokenizer_json_goes_through_transformers(shop):
    vocabulary = "[UNK]\n[CLS]\n[SEP]\n[PAD]\n[MASK]\nun\n##tie\n"
    shop.put_all("bert", {"tokenizer_config.json": {"tokenizer_class": "BertTokenizer"}, "vocab.txt": vocabulary})
    measure(shop, {"a.json": [{"response": "untie untie"}]}, tokenizer="bert")
    assert report(shop)["overall"]["max"] == 4


@pytest.mark.parametrize(
    ("field", "row", "lengths"),
    [
        ("r", {"r": [["a", "a b"]]}, [1, 2]),
        ("r[0][1]", {"r": [["a", "a b"]]}, [2]),
        ("*.solution", {"q": "a", "small": {"solution": "a"}, "large": {"solution": "a b c"}}, [1, 3]),
        ("a.b", {"a.b": "a b"}, [2]),
        ("r", {"r": {"role": "assistant", "content": "a b"}}, [2]),
        ("r", {"r": [{"role": "user", "content": "a b c"}, {"role": "assistant", "content": "a"}]}, [1]),
        ("r", {"r": [{"role": "assistant", "content": "a b c"}, {"role": "assistant", "content": "a"}]}, [3, 1]),
        ("r", {"r": [{"type": "text", "text": "a "}, {"type": "image"}, {"type": "text", "text": "b"}]}, [2]),
        (
            "r",
            {"r": [{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": "a"}]}]},
            [1],
        ),
        ("r", {"r": [{"type": "greedy", "text": "a"}, {"type": "sampled", "text": "a b"}]}, [1, 2]),
        ("choices", {"choices": [{"message": {"content": "a"}}, {"text": "a b"}]}, [1, 2]),
        ("choices.0.turns", {"question_id": 1, "choices": [{"index": 0, "turns": ["a b c", "a"]}]}, [3, 1]),
        (
            "response.body.choices.0.message.content",
            {"custom_id": "q1", "response": {"body": {"choices": [{"message": {"content": "a b"}}]}}, "error": None},
            [2],
        ),
    ],
)
def test_shapes_of_text(shop, field, row, lengths):
    measure(shop, {"a.json": [row]}, text_field=field, ks=[1])
    found = report(shop)
    assert (found["overall"]["count"], found["overall"]["max"]) == (len(lengths), max(lengths))
    assert (found["by_k"]["1"]["count"], found["by_k"]["1"]["max"]) == (1, lengths[0])


def test_harness_samples_count_once_and_ids_belong_to_their_task(shop):
    def row(length, name):
        arguments = {"gen_args_0": {"arg_1": {"max_gen_toks": 5}}}
        return {"doc_id": 0, "resps": [[words(length)]], "filter": name, "arguments": arguments}

    files = {
        "samples_gsm8k_2025-01-01T00-00-00.1.jsonl": lines(row(1, "strict"), row(1, "loose")),
        "samples_gsm8k_2025-01-02T00-00-00.1.jsonl": lines(row(5, "strict"), row(5, "loose")),
        "samples_math_2025-01-01T00-00-00.1.jsonl": lines(
            row(3, "none"), {"doc_id": 1, "resps": [[["-3.2", "False"]]]}
        ),
    }
    measure(shop, files, text_field="resps", ks=[1])
    found = report(shop)
    assert (basics(found["overall"]), basics(found["by_k"]["1"])) == ([3, 3, 3, 5], [2, 2, 2, 3])
    assert found["skipped"] == {"logged again for another filter": 2, "`resps` is not text": 1}
    assert (found["overall"]["cap_share"], shop.kinds) == (1 / 3, ["length_cap"])


def test_the_length_cap_by_setting_or_finish_reason(shop):
    measure(shop, {"a.json": [{"response": words(n)} for n in range(1, 21)]}, max_tokens=20)
    assert (report(shop)["overall"]["cap_share"], shop.kinds) == (0.05, [])
    rows = [{"c": [{"finish_reason": reason, "text": "a"}]} for reason in ("length", "stop")]
    measure(shop, {"a.json": rows}, text_field="c.0.text", max_tokens=1)
    assert (report(shop)["overall"]["cap_share"], shop.kinds) == (0.5, ["length_cap"])


def test_a_new_shard_costs_only_itself_and_the_cache_can_be_lost(shop):
    measure(shop, {"a.jsonl": lines({"id": 1, "response": "a b"})})
    # Other text under the same size and time: only a job that reads the file again can see it.
    first = shop.root / "in/a.jsonl"
    times = first.stat()
    first.write_text(lines({"id": 1, "response": "abc"}))
    os.utime(first, ns=(times.st_atime_ns, times.st_mtime_ns))
    shop.put("in/b.jsonl", lines({"id": 1, "response": words(4)}))
    shop.run("responses")
    assert [report(shop)["by_k"][k]["mean"] for k in "14"] == [2, 3]
    for cached in (shop.root / "out/responses/math/cache").iterdir():
        cached.write_text("{")
    assert shop.run("responses") == {}
    shop.store().delete("in/b.jsonl")
    shop.run("responses")
    assert report(shop)["overall"]["mean"] == 1
    assert len(list((shop.root / "out/responses/math/cache").iterdir())) == 1


@pytest.mark.slow
def test_streaming_from_s3(shop, s3):
    rows = [{"response": words(2)}] * 3
    shop.put_all(s3, {"a.json.gz": gzip.compress(json.dumps(rows).encode()), "b.jsonl": lines(*rows)})
    measure(shop, {}, path=s3)
    assert basics(report(shop)["overall"]) == [6, 2, 2, 2]


VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text('a]",\\\n é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a,"), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=5), st.integers(1, 9), st.sampled_from([None, 2]))
def test_an_array_reads_the_same_wherever_the_chunks_end(shop, monkeypatch, rows, chunk, indent):
    monkeypatch.setattr(stream, "_CHUNK", chunk)
    shop.put("a.json", json.dumps(rows, indent=indent, ensure_ascii=False))
    assert list(stream.rows(shop.fleet.locations.file("a.json"))) == rows


def test_tasks_in_one_harness_file_and_a_shard_without_topics_all_count(shop):
    rows = [{"doc_id": 0, "doc_hash": task, "filter": "none", "resps": [["a"]]} for task in "xy"]
    measure(
        shop, {"a.jsonl": lines(*rows), "b.jsonl": lines(rows[0] | {"t": "law"})}, text_field="resps", topic_field="t"
    )
    assert {topic: one["count"] for topic, one in report(shop)["by_topic"].items()} == {"(none)": 2, "law": 1}


def test_a_half_copied_tokenizer_for_transformers_is_refused_until_it_is_whole(shop):
    shop.put("half/tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer"})
    assert "has no vocabulary" in measure(shop, {"a.json": [{"response": "aab"}]}, tokenizer="half").headline
    shop.put_all("half", {"vocab.json": {"a": 0, "b": 1, "ab": 2}, "merges.txt": "#version: 0.2\na b\n"})
    shop.run("responses")
    assert report(shop)["overall"]["max"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "scored",
    [
        {"resps": [[["-3.2", "False"]], [["-1e-05", "True"]]]},
        {"resps": [["-812.5"]], "arguments": {"gen_args_0": {"arg_0": "a page"}}},
    ],
    ids=["multiple choice", "perplexity"],
)
def test_harness_samples_without_generated_text_are_passed_over(shop, scored):
    generated = {"doc_id": 0, "resps": [["42"]], "arguments": {"gen_args_0": {"arg_0": "Q", "arg_1": {}}}}
    measure(shop, {"a.jsonl": lines(generated), "b.jsonl": lines({"doc_id": 0, **scored})}, text_field="resps")
    assert (report(shop)["overall"]["count"], shop.kinds) == (1, [])


@pytest.mark.slow
def test_a_response_past_the_limit_is_skipped_with_a_finding(shop):
    rows = [{"response": text} for text in ("a b", "a" * (LONGEST_RESPONSE + 1), "数" * (LONGEST_RESPONSE // 2))]
    measure(shop, {"a.jsonl": lines(*rows)})
    assert (report(shop)["overall"]["count"], report(shop)["skipped"]) == (1, {"longer than 2 MB": 2})
    (finding,) = shop.summary.findings
    assert "a.jsonl: row 2 has a response longer than 2 MB" in finding.message


@pytest.mark.slow
def test_parquet_reads_like_json_and_a_torn_file_is_named(shop):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [{"id": n % 2, "image": b"\xff", "response": [words(n), None]} for n in (1, 2, 6)]
    stored = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(rows), stored, row_group_size=2)
    whole = stored.getvalue()
    measure(shop, {"a.parquet": whole, "b.parquet": whole[:-9], "c.parquet": whole[:4] + bytes(200) + whole[204:]})
    assert (basics(report(shop)["overall"]), report(shop)["by_k"]["1"]["mean"]) == ([3, 3, 2, 6], 1.5)
    torn, damaged = sorted(one.message for one in shop.summary.findings)
    assert "b.parquet: not a whole Parquet file" in torn
    assert "c.parquet: not a whole Parquet file" in damaged


def test_parquet_without_its_extra_says_what_to_install(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    shop.put("a.parquet", b"PAR1")
    with pytest.raises(UnavailableError, match=r"a\.parquet needs traintender's `parquet` extra"):
        list(stream.rows(shop.fleet.locations.file("a.parquet")))
