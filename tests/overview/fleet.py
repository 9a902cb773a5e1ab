"""A small fleet whose run `gpt` has something of every pipeline but `publish`."""

from datetime import UTC, datetime, timedelta

from tests import samples
from tests.workshop import later
from traintender.demo import files

HOSTILE = "<img src=x onerror=alert(1)>'\"&[b]"
LOG = "20240101_120000.log.json"
BEGAN = datetime(2025, 1, 1, tzinfo=UTC)


def fill(shop, output="out"):
    """`gpt` met its time limit at 120, resumed from 100, and ran out of memory at 200. `lone` has only evals."""
    shop.configure(
        output=output,
        trainings={"llm": {"path": "llm"}, "seg": {"path": "seg"}},
        evals={"lm": {"path": "evals/{run}"}},
        responses={"math": {"path": "responses/{run}/{step}.jsonl", "tokenizer": "tokenizer.json"}},
    )
    shop.put_all(
        "llm/gpt",
        {
            "slurm-1.out": files.pretraining_log(BEGAN, 10, 120, 800),
            "slurm-1.err": files.time_limit(BEGAN + timedelta(minutes=8)),
            "slurm-2.out": files.pretraining_log(BEGAN + timedelta(minutes=20), 110, 200, 800),
            "slurm-2.err": files.out_of_memory(),
            "checkpoints/iter_0000100/mp_rank_00/model_optim_rng.pt": b"weights",
            "checkpoints/latest_checkpointed_iteration.txt": "100",
        },
    )
    shop.put(f"seg/done/{LOG}", samples.finished_log())
    shop.put(f"seg/{HOSTILE}/{LOG}", samples.lines(samples.header(), samples.train(50, 0.75)))
    for step, acc in zip(range(20, 101, 20), [0.5, 0.5, 0.5, 0.5, 0.25], strict=True):
        shop.put(f"evals/gpt/r_{step}.json", samples.results(acc, task=HOSTILE))
    shop.put("evals/lone/r_7.json", samples.results(0.75))
    shop.put("tokenizer.json", samples.word_tokenizer())
    for step, length in ((50, 3), (100, 5)):
        shop.put(f"responses/gpt/{step}.jsonl", samples.lines({"response": samples.words(length)}))
    for pipeline in ("evals", "responses"):
        shop.run(pipeline)
    shop.run("trainings", later(hours=1))  # by when the hostile name's run has stalled
    return shop


def finding_of(shop, kind):
    (finding,) = (one for one in shop.fleet.status(later()).findings if one.kind == kind)
    return finding
