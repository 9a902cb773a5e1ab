"""A step that is logged again replaces its earlier row, whether or not that row has joined its series yet."""

from functools import reduce

from hypothesis import given, settings
from hypothesis import strategies as st

from traintender.domain.log_entries import LOSS, LaunchBegan, Points, Validation
from traintender.domain.runs import Position
from traintender.trainings.condensed_log import CondensedLog

MOVES = ("step", "step", "again", "again", "back", "epoch", "epoch from 1", "validation", "launch")


def entries_after(moves):
    epoch, step, entries = 1, 10, []
    for count, move in enumerate(moves):
        if move == "validation":
            entries.append(Validation(position=Position(epoch, step), metrics={"acc": count}))
        elif move == "launch":
            entries.append(LaunchBegan(None))
        else:
            epoch += move.startswith("epoch")
            step = {"again": step, "back": max(step - 20, 10), "epoch from 1": 10}.get(move, step + 10)
            entries.append(Points([epoch], [step], {LOSS: [float(count)]}))
    return entries


def test_the_last_of_a_steps_rows_counts():
    log = CondensedLog().extended(entries_after(["step", "again", "step", "again", "again"]))
    series = log.timeline.series[LOSS]
    assert (series.steps.tolist(), series.values.tolist(), len(log.launches)) == ([20, 30], [1, 4], 1)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(MOVES), max_size=12))
def test_entries_give_the_same_log_together_as_one_by_one(moves):
    entries = entries_after(moves)
    one_by_one = reduce(lambda log, entry: log.extended([entry]), entries, CondensedLog())
    assert CondensedLog().extended(entries).model_dump() == one_by_one.model_dump()
