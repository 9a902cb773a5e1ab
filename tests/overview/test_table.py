"""The bounds, the order and the comparison of the table of runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from traintender.core.errors import UsageError
from traintender.domain.reports.trainings import TrainingFacts
from traintender.overview.comparison import differing_hyperparameters
from traintender.overview.runs import Place
from traintender.overview.table import RunRow, parse_bounds, sort_rows


def row(name, **facts):
    return RunRow(Place("trainings", "seg", name), name, "running", TrainingFacts(**facts), [])


def names(rows):
    return [one.place.run for one in rows]


@pytest.mark.parametrize(
    ("text", "fitting"),
    [
        ("<2", [-1, 0.5, 1]),
        ("<= 2", [-1, 0.5, 1, 2]),
        (">5e-1", [1, 2, 90]),
        (">=90%", [90]),
        ("=1", [1]),
        ("1..2", [1, 2]),
        ("1..-1", [-1, 0.5, 1]),
        ("0.5..1.5", [0.5, 1]),
    ],
)
def test_bounds(text, fitting):
    assert list(filter(parse_bounds(text), [-1, 0.5, 1, 2, 90])) == fitting


@pytest.mark.parametrize("text", ["2", "low", "<", "<nan", "1..", "<1 >2"])
def test_what_is_no_bound_is_refused_with_examples(text):
    with pytest.raises(UsageError, match="such as <2"):
        parse_bounds(text)


@given(st.lists(st.none() | st.floats(-9, 9), max_size=8), st.booleans())
def test_unknown_figures_come_last_in_either_direction(losses, descending):
    ordered = sort_rows([row("a", loss=loss) for loss in losses], "loss", descending=descending)
    known = sorted((loss for loss in losses if loss is not None), reverse=descending)
    assert [one.facts.loss for one in ordered] == known + [None] * losses.count(None)


def test_names_sort_by_their_numbers_and_best_values_within_their_metric():
    assert names(sort_rows([row("run10"), row("Run9"), row("7b")], "run", descending=False)) == ["7b", "Run9", "run10"]
    best = {"a": ("mIoU", 0.5), "b": ("loss", 0.6), "c": ("mIoU", 0.7)}
    rows = [row(name, best_metric=metric, best_value=value) for name, (metric, value) in best.items()]
    assert names(sort_rows(rows, "best", descending=True)) == ["b", "c", "a"]


@pytest.mark.parametrize("column", ["state", "loss"])
@pytest.mark.parametrize("descending", [False, True])
def test_runs_that_are_equal_in_a_column_stand_by_their_names(column, descending):
    assert names(sort_rows([row("run10"), row("run9")], column, descending=descending)) == ["run9", "run10"]


def test_a_share_meets_the_bound_that_it_is_shown_as():
    assert parse_bounds(">=29")(row("a", reached=29, planned=100).figure("progress"))


def test_contradictions_come_before_what_only_some_runs_state():
    runs = [{"lr": 1, "amp": True, "seed": 1, "beta": 0.9}, {"lr": 1.0, "amp": 1, "seed": 2}]
    assert list(differing_hyperparameters(runs).items()) == [
        ("amp", [True, 1]),
        ("seed", [1, 2]),
        ("beta", [0.9, None]),
    ]
