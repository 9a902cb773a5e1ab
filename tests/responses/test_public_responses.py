"""The right values of the public responses under GPT-2's tokenizer, which their SOURCES.md states."""

import pytest

from traintender.cli.one_off import here
from traintender.core.input_tracker import InputTracker
from traintender.responses import tokenizer
from traintender.responses.measure import measure
from traintender.responses.pipeline import response_files
from traintender.responses.run_lengths import collect_lengths
from traintender.responses.settings import ResponseSettings

MMLU = {"id_field": "question_id", "topic_field": "category"}
FOUR = ("mmlu-pro/model_outputs_[MPm]*", "generated_text", MMLU)
PROOFS = ("deepseek-math-v2", "model_prediction.proof", {"id_field": "problem_idx", "topic_field": "type"})
CODEGEN = ("human-eval-codegen", "completion", {"id_field": "task_id"})
UNEVEN = ("human-eval-uneven", "completion", {"id_field": "task_id"})
DEEPSEEK = ("mmlu-pro/*DeepSeek*", "model_outputs", MMLU)
MATH = ("every-eval-ever", "resps", {"topic_field": "doc.type"})
TURNS = ("fastchat", "choices.0.turns", {"id_field": "question_id"})


@pytest.fixture(scope="module")
def lengths(shared, gpt2):
    count = tokenizer.load(gpt2, [here().file(gpt2)])

    def lengths(path, text_field, more):
        settings = ResponseSettings(path=".", tokenizer=gpt2, text_field=text_field, **more)
        tracker, files = InputTracker(), response_files(f"{shared}/data/responses/{path}", here())
        report = collect_lengths(files, settings, lambda file: measure(file, settings, count), tracker)
        assert tracker.left_out == []
        return report

    return lengths


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (("mmlu-pro/*70B*", "generated_text", MMLU), {"count": 160, "mean": 165.963, "median": 79.5, "max": 2241}),
        (("mmlu-pro/*8B*", "generated_text", MMLU), {"count": 160, "mean": 298.288, "median": 96.5, "max": 2328}),
        (("mmlu-pro/*Phi*", "generated_text", MMLU), {"count": 160, "mean": 114.838, "median": 89, "max": 279}),
        (
            ("mmlu-pro/*mathstral*", "generated_text", MMLU),
            {"count": 160, "mean": 177.781, "median": 74.5, "max": 2120},
        ),
        (FOUR, {"count": 640, "mean": 189.217, "median": 83, "max": 2328}),
        (DEEPSEEK, {"count": 160, "mean": 278.200, "median": 196, "max": 3478}),
        (("gsm8k", "*.solution", {}), {"count": 1200, "mean": 97.097, "max": 400}),
        (("gsm8k", "6b_verification.solution", {}), {"count": 300, "mean": 93.457}),
        (PROOFS, {"count": 30, "mean": 3118, "max": 6897}),
        (CODEGEN, {"count": 656, "mean": 99.445}),
        (UNEVEN, {"count": 214, "mean": 237.154}),
        (("pyfade/**/*13-31-53*", "resps.0.0", {"id_field": "doc_id"}), {"count": 3, "mean": 79.667}),
        (("pyfade/**/*13-42-42*", "resps[0][0]", {}), {"count": 3, "mean": 86.667}),
        (("pyfade/**/*14-44-39*", "resps", {}), {"count": 3, "mean": 101.333}),
        (("pyfade/**/*15-11-56*", "resps", {}), {"count": 3, "mean": 106}),
        (MATH, {"count": 10, "mean": 444.4, "max": 512}),
        (("groq-batch", "response.body.choices.0.message.content", {"id_field": "custom_id"}), {"mean": 763.667}),
        (TURNS, {"count": 60, "mean": 251.633}),
    ],
)
def test_overall(lengths, source, expected):
    figures = lengths(*source).groups.overall.statistics().model_dump()
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=5.01e-4)


@pytest.mark.parametrize(("source", "mean"), [(FOUR, 165.963), (CODEGEN, 101.427), (UNEVEN, 230.293), (TURNS, 234.433)])
def test_first_samples(lengths, source, mean):
    assert lengths(*source).groups.by_k[1].statistics().model_dump()["mean"] == pytest.approx(mean, abs=5.01e-4)


@pytest.mark.parametrize(
    ("source", "means"),
    [
        (FOUR, {"computer science": 170, "math": 190.403, "physics": 206.062}),
        (PROOFS, {"Algebra": 2852.875, "Combinatorics": 2534.5, "Geometry": 5272.667, "Number theory": 2350.625}),
    ],
)
def test_topics(lengths, source, means):
    found = {
        topic: group.statistics().model_dump()["mean"] for topic, group in lengths(*source).groups.by_topic.items()
    }
    assert found == pytest.approx(means, abs=5.01e-4)


def test_skipped_rows_and_the_cap(lengths):
    assert lengths(*DEEPSEEK).skipped == {"not an object": 43}
    assert [draft.kind.key for draft in lengths(*MATH).findings] == ["length_cap"]


def test_a_published_tokenizer_that_pads_and_truncates(gpt2):
    count = tokenizer.load("sentence-transformers/all-MiniLM-L6-v2", [])
    assert count(["hello", "hello " * 300, ""]) == [1, 300, 0]
