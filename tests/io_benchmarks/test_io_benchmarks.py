import pytest

from tests.samples import dlio_run


def setups(shop, runs):
    shop.configure(io_benchmarks={"nfs": {"path": "in"}})
    for folder, files in runs.items():
        shop.put_all(f"in/{folder}", files)
    shop.run("io_benchmarks")
    return shop.report("io_benchmarks/nfs/report.json")["setups"]


def test_the_ten_figures_of_a_setup(shop):
    second = dlio_run(au=(94, 92, 93), speeds=(20, 30, 40), seconds=(10, 7, 9), data="data/b")
    (setup,) = setups(shop, {"monday/1": dlio_run(), "tuesday/1": second})
    expected = {
        "workload": "unet3d",
        "accelerators": 2,
        "runs": 2,
        "total_seconds": 20.5,
        "first_epoch_au_percent": 92,
        "first_epoch_samples_per_second": 15,
        "later_epochs_au_percent": 95,
        "later_epochs_samples_per_second": 30,
        "au_percent": 94,
        "samples_per_second": 25,
        "samples_per_second_std": 5,
        "mib_per_second": 3500,
        "first_epoch_seconds": 9,
        "later_epochs_seconds": 6,
        "passed": True,
    }
    assert {key: setup[key] for key in expected} == expected


def test_unlike_runs_are_never_pooled(shop):
    found = setups(shop, {"a": dlio_run(), "b": dlio_run(accelerators=1), "c": dlio_run(batch_size=1)})
    assert [(s["accelerators"], s["batch_size"], s["folders"]) for s in found] == [
        (1, 7, ["b"]),
        (2, 1, ["c"]),
        (2, 7, ["a"]),
    ]


def test_one_epoch_has_no_later_epochs_and_a_low_run_fails_its_setup(shop):
    low, high = (dlio_run(au=[au], speeds=[5], seconds=[3]) for au in (89, 99))
    (setup,) = setups(shop, {"a": low, "b": high})
    assert [value for key, value in setup.items() if key.startswith("later")] == [None] * 3
    assert (setup["au_percent"], setup["passed"], shop.kinds) == (94, False, ["au_below_threshold"])


def test_newer_versions_write_a_file_for_each_rank(shop):
    files = {
        ".hydra/config.yaml": "workload:\n  model:\n    name: resnet50\n",
        "summary.json": dlio_run()["summary.json"],
        "0_per_epoch_stats.json": dlio_run(seconds=(8, 5, 3))["per_epoch_stats.json"],
        "1_per_epoch_stats.json": dlio_run(seconds=(9, 4, 4))["per_epoch_stats.json"],
    }
    (setup,) = setups(shop, {".": files})
    assert (setup["workload"], setup["first_epoch_seconds"], setup["later_epochs_seconds"]) == ("resnet50", 9, 4.5)
    assert setup["passed"] is None


@pytest.mark.parametrize(
    ("files", "kinds"),
    [
        ({"configs/config.yaml": "workload: {model: unet3d}"}, []),
        ({"summary.json": {"metric": {"save_checkpoint_duration_mean_seconds": float("nan")}}}, []),
        (dlio_run() | {"summary.json": '{"metric": {"train_'}, ["unreadable_file"]),
        (dlio_run(speeds=[float("nan")]), ["unreadable_file"]),
        (dlio_run() | {"configs/config.yaml": "workload: ["}, ["unreadable_file"]),
    ],
    ids=["unfinished", "checkpointing", "torn", "NaN", "bad config"],
)
def test_a_run_without_usable_results_does_not_touch_the_others(shop, files, kinds):
    (setup,) = setups(shop, {"good": dlio_run(), "other": files})
    assert (setup["folders"], shop.kinds) == (["good"], kinds)
    assert shop.report("io_benchmarks/nfs/receipt.json")["left_out"]
