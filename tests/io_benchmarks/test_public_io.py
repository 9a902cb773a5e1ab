"""The right values of the public DLIO results, which their SOURCES.md states."""

import pytest

from tests.workshop import Workshop, later

SOURCES = {
    "v1": {"path": "mlperf-storage-v1.0/Closed/{run}"},
    "sweep": {"path": "cloudlab-sweep"},
    "samples": {"path": "mlperf-storage-samples", "host_folders": True},
    "2023": {"path": "dlio-benchmark"},
    "small": {"path": "dlio-small-runs"},
}


@pytest.fixture(scope="module")
def shop(shared, tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("io"))
    shop.configure(
        io_benchmarks={name: one | {"path": f"{shared}/data/io/{one['path']}"} for name, one in SOURCES.items()}
    )
    shop.run("io_benchmarks", later(days=1))
    return shop


def report(shop, job):
    return shop.report(f"io_benchmarks/{job}/report.json")


def assert_figures(setups, keys, *rows):
    """Each figure must agree to as many decimals as the expected one is written with."""
    assert len(setups) == len(rows)
    for setup, row in zip(setups, rows, strict=True):
        for key, text in zip(keys.split(), row.split(), strict=True):
            assert setup[key] == pytest.approx(float(text), abs=0.501 * 10 ** -len(text.partition(".")[2])), key


def test_the_seven_mlperf_v1_setups(shop):
    submitters = ("Hammerspace", "Juicedata", "Micron", "YanRongTech")
    setups = [setup for name in submitters for setup in report(shop, f"v1/{name}")["setups"]]
    assert_figures(
        setups,
        "accelerators samples_per_second samples_per_second_std mib_per_second au_percent "
        "first_epoch_seconds later_epochs_seconds",
        "2 41.4093 0.1212 5789.41 96.551 226.522 226.302",
        "10 1995.9141 0.9695 5383.89 70.066 35.692 29.720",
        "10 17336.2565 46.3639 1895.69 97.389 122.160 116.153",
        "1 20.7478 0.0843 2900.74 98.654 171.754 168.325",
        "2 39.5934 0.0593 5535.53 97.060 178.148 176.867",
        "4 71.1229 0.2459 9943.64 90.273 198.832 197.412",
        "30 610.2738 16.3515 85321.93 97.273 183.150 170.489",
    )
    assert {(setup["runs"], setup["passed"]) for setup in setups} == {(5, True)}
    assert round(setups[1]["au_margin_percent"], 3) == 0.017


def test_a_sweep_whose_repeats_lie_under_different_parents(shop):
    setups = report(shop, "sweep")["setups"]
    assert_figures(
        setups,
        "batch_size read_threads runs au_percent samples_per_second mib_per_second",
        "1 2 1 51.4492 1.5906 222.39",
        "1 4 3 63.6957 1.9672 275.03",
        "1 8 3 69.0318 2.1268 297.35",
        "5 4 3 13.5483 2.0789 290.65",
        "5 8 3 14.1623 2.1507 300.68",
    )
    assert {(setup["passed"], setup["later_epochs_seconds"]) for setup in setups} == {(False, None)}


def test_older_and_newer_versions(shop):
    (samples,) = report(shop, "samples")["setups"]
    assert_figures([samples], "accelerators runs samples_per_second mib_per_second", "9 3 18.9367 4236.03")
    assert_figures(samples["history"], "samples_per_second", "18.7927", "19.1064", "18.9109")
    keys = "au_percent samples_per_second first_epoch_seconds later_epochs_seconds"
    assert_figures(report(shop, "2023")["setups"], f"{keys} mib_per_second", "97.991 5.095 32.90 33.097 1139.73")
    assert_figures(report(shop, "small")["setups"], keys, "90.785 108.320 1.11 0.89")
    load, save = report(shop, "small")["checkpoint_setups"]
    assert_figures([save], "save_seconds save_gib_per_second", "0.32079 0.35573")
    assert_figures([load], "load_seconds load_gib_per_second", "0.13113 0.93303")


def test_folders_without_results_and_findings(shop):
    jobs = ("v1/Hammerspace", "v1/WEKA", "sweep", "small")
    assert {
        folder.rpartition("/")[2]: kind for job in jobs for folder, kind in report(shop, job)["other_folders"].items()
    } == {
        "2024-08-29-12-14-19": "data_generation",
        "datagen": "data_generation",
        "unet3d_datagen": "data_generation",
        "run1": "unfinished",
        "batch_size_1_num_threads_34": "unfinished",
    }
    assert sorted((one.kind, one.run or one.source) for one in shop.summary.findings) == [
        *[("au_below_threshold", "sweep")] * 5,
        *[("caching_suspected", "Juicedata")] * 2,
        ("caching_suspected", "small"),
        ("outlier_run", "YanRongTech"),
        ("run_unfinished", "WEKA"),
        ("run_unfinished", "sweep"),
    ]
