import csv
import io

import pytest

from tests.samples import dlio_run
from tests.workshop import later


def folders(setup):
    return [run["folder"] for run in setup["history"]]


def run_with(speed=20, hour=3, **summary):
    files = dlio_run(speeds=[speed] * 3)
    files["summary.json"] |= {"start": f"2024-08-18T{hour:02}:00:00", "end": f"2024-08-18T{hour:02}:10:00", **summary}
    return files


def setups(shop, runs, **settings):
    shop.configure(io_benchmarks={"nfs": {"path": "in", **settings}})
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
        "later_epochs_seconds_std": 2,
        "au_margin_percent": 3,
        "passed": True,
    }
    assert {key: setup[key] for key in expected} == expected
    (row,) = csv.DictReader(io.StringIO(shop.fleet.output.read("io_benchmarks/nfs/report.csv").decode()))
    assert row == {key: "" if value is None else str(value) for key, value in setup.items() if key != "history"}


def test_unlike_runs_are_never_pooled(shop):
    found = setups(shop, {"a": dlio_run(), "b": dlio_run(accelerators=1), "c": dlio_run(batch_size=1)})
    assert [(s["accelerators"], s["batch_size"], folders(s)) for s in found] == [
        (1, 7, ["b"]),
        (2, 1, ["c"]),
        (2, 7, ["a"]),
    ]


def test_one_epoch_has_no_later_epochs_and_a_low_run_fails_its_setup(shop):
    low, high = (dlio_run(au=[au], speeds=[5], seconds=[3]) for au in (89, 99))
    (setup,) = setups(shop, {"a": low, "b": high})
    assert [value for key, value in setup.items() if key.startswith("later")] == [None] * 6
    assert setup["au_percent"] == 94
    assert setup["passed"] is False
    assert shop.kinds == ["au_below_threshold"]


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
        ({"summary.json": {"accuracy": 0.5}}, []),
        (dlio_run() | {"summary.json": '{"metric": {"train_'}, ["unreadable_file"]),
        (dlio_run(speeds=[float("nan")]), ["unreadable_file"]),
        (dlio_run() | {"configs/config.yaml": "workload: ["}, ["unreadable_file"]),
    ],
    ids=["another program", "torn", "NaN", "bad config"],
)
def test_a_run_without_usable_results_does_not_touch_the_others(shop, files, kinds):
    (setup,) = setups(shop, {"good": dlio_run(), "other": files})
    assert (folders(setup), shop.kinds) == (["good"], kinds)
    assert shop.report("io_benchmarks/nfs/receipt.json")["left_out"]


def test_checkpoints_go_by_the_slowest_rank(shop):
    def rank(*seconds):
        return {"1": {f"save_ckpt{n}": {"duration": s, "throughput": 12 / s} for n, s in enumerate(seconds, 1)}}

    metric = {
        "save_checkpoint_duration_mean_seconds": 2.5,
        "save_checkpoint_io_mean_GB_per_second": 7.5,
        "load_checkpoint_duration_mean_seconds": float("nan"),
        "checkpoint_size_GB": 12,
    }
    files = {"summary.json": {"num_accelerators": 2, "metric": metric}, "0_per_epoch_stats.json": rank(1, 4)}
    assert setups(shop, {"save": files | {"1_per_epoch_stats.json": rank(2, 3)}}) == []
    (setup,) = shop.report("io_benchmarks/nfs/report.json")["checkpoint_setups"]
    assert [setup[key] for key in ("save_seconds", "save_gib_per_second", "load_seconds", "ranks")] == [3, 4.5, None, 2]
    assert shop.kinds == []
    shop.store().delete("in/save/1_per_epoch_stats.json")
    shop.run("io_benchmarks")
    assert shop.kinds == ["ranks_missing"]
    assert b"save_gib_per_second" in shop.fleet.output.read("io_benchmarks/nfs/checkpoints.csv")


def test_loading_a_checkpoint_goes_by_the_slowest_rank_too(shop):
    def rank(*seconds):
        return {"1": {f"load_ckpt{n}": {"duration": s, "throughput": 12 / s} for n, s in enumerate(seconds, 1)}}

    metric = {"load_checkpoint_duration_mean_seconds": 3.5, "load_checkpoint_io_mean_GB_per_second": 7}
    files = {"summary.json": {"num_accelerators": 2, "metric": metric | {"checkpoint_size_GB": 12}}}
    setups(shop, {"load": files | {"0_per_epoch_stats.json": rank(1, 6), "1_per_epoch_stats.json": rank(2, 3)}})
    (setup,) = shop.report("io_benchmarks/nfs/report.json")["checkpoint_setups"]
    # The slowest ranks took 2 s and 6 s for 12 GiB, which is 6 GiB/s and 2 GiB/s.
    assert [setup[key] for key in ("load_seconds", "load_gib_per_second", "save_seconds")] == [4, 4, None]


@pytest.mark.parametrize(
    ("second", "setting", "expected", "kinds"),
    [
        ({"hostname": "b"}, None, [(1, 8, 30)], []),
        ({"hostname": "b"}, False, [(1, 2, 10), (1, 6, 20)], []),
        ({"hostname": "a", "hour": 5}, None, [(1, 2, 10), (1, 6, 20)], ["hosts_ambiguous"]),
        ({"hostname": "a", "hour": 5}, True, [(1, 8, 30)], []),
        ({"hostname": "b", "num_hosts": 3}, True, [(1, 2, 10), (1, 6, 20)], []),
    ],
    ids=["at once", "told not to", "one after another", "told to", "already added up"],
)
def test_hosts_are_added_up_where_the_files_or_the_setting_say_so(shop, second, setting, expected, kinds):
    first = run_with(10, hostname="a")
    first["summary.json"]["metric"]["train_au_mean_percentage"] = 91
    found = setups(shop, {"run1/x": first, "run1/y": run_with(20, num_accelerators=6, **second)}, host_folders=setting)
    assert ([(one["runs"], one["accelerators"], one["samples_per_second"]) for one in found], shop.kinds) == (
        expected,
        kinds,
    )
    if len(found) == 1:
        assert (found[0]["au_percent"], found[0]["lowest_au_percent"]) == ((2 * 91 + 6 * 95) / 8, 91)


def test_folders_without_results_are_told_apart(shop):
    config = {"configs/config.yaml": dlio_run()["configs/config.yaml"]}
    runs = {
        "node1/run1": run_with(num_hosts=3),
        "node2/run1": config,
        "node1/run2": config,
        "bigger/run1": config,
        "data": {".hydra/config.yaml": "workload: {workflow: {generate_data: True, train: false}}"},
    }
    setups(shop, runs)
    others = shop.report("io_benchmarks/nfs/report.json")["other_folders"]
    assert others == {
        "data": "data_generation",
        "node1/run2": "unfinished",
        "node2/run1": "host",
        "bigger/run1": "unfinished",
    }
    shop.store().delete("in/bigger/run1/configs/config.yaml")
    shop.run("io_benchmarks")
    assert [(one.kind, one.severity) for one in shop.summary.findings] == [("run_unfinished", "info")]
    shop.run("io_benchmarks", later(hours=13))
    assert [(one.kind, one.severity) for one in shop.summary.findings] == [("run_unfinished", "warning")]
    setups(shop, {"node1/run2": run_with(hour=4, num_hosts=3)})
    assert shop.kinds == []


@pytest.mark.parametrize(
    ("speeds", "expected"),
    [
        ([100, 96, 104], []),
        ([100, 85], []),
        ([100, 50, 50, 50], [("throughput_drop", "50.0% under the 100 of its earlier runs; the drop began with r8")]),
        ([115, 100, 100, 100], [("outlier_run", "in r9 is 15.0% over")]),
        ([100, 80, 101], [("outlier_run", "in r8 is 20.0% under")]),
        ([100, 100, 94], [("throughput_drop", "6.0% under the 100")]),
        ([100, 100, 80, 80, 80, 80, 81], [("throughput_drop", "began with r7")]),
        ([100, 100, 80, 100], [("outlier_run", "in r7")]),
        ([100, 100, 0], [("zero_result", "r7 measured 0 samples/s")]),
    ],
)
def test_findings_about_repeats(shop, speeds, expected):
    # Names run against time, so that only the start times can order the runs.
    setups(shop, {f"r{9 - hour}": run_with(speed, hour) for hour, speed in enumerate(speeds)})
    assert shop.kinds == [kind for kind, _ in expected]
    assert all(words in finding.message for finding, (_, words) in zip(shop.summary.findings, expected, strict=True))


@pytest.mark.parametrize(
    ("flag", "kinds"), [([0, 0], []), ([0, 1], ["caching_suspected"]), (True, ["caching_suspected"])]
)
def test_suspected_caching(shop, flag, kinds):
    setups(shop, {"a": run_with(potential_caching=flag)})
    assert shop.kinds == kinds


def test_the_setting_adds_up_hosts_but_not_repeats(shop):
    runs = {
        f"flat/run{hour}-{host}": run_with(10, hour, hostname=host, num_hosts=1) for hour in (1, 2) for host in "ab"
    }
    runs |= {f"alone/run{hour}": run_with(10, hour, hostname="a", num_hosts=1) for hour in (1, 2, 3)}
    found = setups(shop, runs, host_folders=True)
    assert [(one["accelerators"], one["runs"], one["samples_per_second"]) for one in found] == [(2, 3, 10), (4, 2, 20)]


def test_a_run_that_lacks_a_host_is_no_smaller_setup(shop):
    hosts = {f"run1/{host}": run_with(hostname=host) for host in "abc"}
    del hosts["run1/c"]["summary.json"]
    assert (setups(shop, hosts), shop.kinds) == ([], ["run_unfinished"])


def series(utilisations, config="dlio_config", parent="unet3d/run", batch_size=7):
    """Consecutive runs, whose configuration is in the folder `config` or missing."""
    runs = {}
    for hour, au in enumerate(utilisations, 1):
        files = dlio_run(au=[au], speeds=[20], seconds=[3], batch_size=batch_size)
        files["summary.json"] |= {"start": f"2025-07-01T{hour:02}:00:00", "end": None, "num_hosts": 1}
        files["summary.json"]["metric"]["train_au_meet_expectation"] = "success" if au >= 90 else "fail"
        text = files.pop("configs/config.yaml")
        runs[f"{parent}/run{hour}"] = files | ({f"{config}/config.yaml": text} if config else {})
    return runs


def test_mlperf_v2_setups_are_told_apart_by_their_configuration(shop):
    found = setups(shop, series([92, 94]) | series([60, 62], parent="slow", batch_size=1))
    assert [(one["workload"], one["runs"], one["au_percent"], one["passed"]) for one in found] == [
        ("unet3d", 2, 61, False),
        ("unet3d", 2, 93, True),
    ]
    assert shop.kinds == ["au_below_threshold"]


@pytest.mark.parametrize(
    ("count", "config", "setting", "scored"),
    [
        (6, "dlio_config", None, 5),
        (5, "dlio_config", None, 5),
        (6, "configs", None, 6),
        (6, "dlio_config", False, 6),
        (2, "configs", True, 1),
        (1, "configs", True, 1),
    ],
)
def test_a_warm_up_run_is_not_scored(shop, count, config, setting, scored):
    (setup,) = setups(shop, series([50] + [95] * (count - 1), config), warm_up=setting)
    warmed_up = scored < count
    assert (setup["runs"], setup["passed"], shop.kinds) == (
        scored,
        warmed_up,
        [] if warmed_up else ["au_below_threshold"],
    )
    others = shop.report("io_benchmarks/nfs/report.json")["other_folders"]
    assert others == ({"unet3d/run/run1": "warm_up"} if warmed_up else {})


def test_a_narrow_miss_names_its_run_and_shows_the_gap(shop):
    setups(shop, series([95, 95, 95, 95, 95, 89.9962], "configs"))
    (finding,) = shop.summary.findings
    assert "run6): accelerator utilisation is 89.996% in its worst run, under the required 90%" in finding.message


@pytest.mark.parametrize(
    ("utilisations", "passed", "kinds"),
    [([95], True, []), ([95, 95], True, ["setup_unknown"]), ([95, 60], False, ["au_below_threshold", "setup_unknown"])],
)
def test_runs_without_a_configuration_are_pooled_with_a_finding(shop, utilisations, passed, kinds):
    (setup,) = setups(shop, series(utilisations, config=None))
    assert (setup["passed"], shop.kinds) == (passed, kinds)


def test_runs_without_a_configuration_never_join_those_with_one(shop):
    found = setups(shop, series([95, 95]) | series([95], config=None, parent="bare"))
    assert [(one["workload"], one["runs"]) for one in found] == [(None, 1), ("unet3d", 2)]
