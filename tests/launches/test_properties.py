"""Whatever a trainer, an evaluator and the passes do, and in whichever order."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.launches.runs import Runs
from tests.workshop import Workshop, later

MOVES = st.tuples(st.sampled_from(["save", "save", "rotate", "score", "tend", "tend"]), st.sampled_from([1, 2, 3]))


@pytest.mark.slow
@settings(max_examples=12)
@given(st.lists(MOVES, min_size=6, max_size=14))
def test_no_writing_is_launched_twice_none_that_stays_is_left_out_and_the_bound_holds(moves):
    with tempfile.TemporaryDirectory() as folder:
        runs, writings = Runs(Workshop(Path(folder))), Counter()
        runs.configure(max_waiting=2)
        runs.begin()
        launched_before = {}  # by step, at its last writing
        for move, step in moves:
            if move == "save":
                runs.save(step)
                writings[step] += 1
                launched_before[step] = runs.started.count(f"a {step}")
            elif move == "rotate":
                shutil.rmtree(Path(folder, f"runs/a/checkpoint-{step}"), ignore_errors=True)
                launched_before.pop(step, None)
            elif move == "score":
                runs.score(step)
            else:
                runs.tend(force=step == 1)
                assert [state for _, state in runs.states()].count("waiting") <= 2
        for days in (2, 4):
            runs.tend(later(days=days))
        assert all(runs.started.count(f"a {step}") <= writings[step] for step in (1, 2, 3))
        assert {step: runs.started.count(f"a {step}") - 1 for step in launched_before} == launched_before
