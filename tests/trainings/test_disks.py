import json
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from tests.trainings.jobs import save
from tests.workshop import later
from traintender.cli.app import app
from traintender.core.review import is_outdated
from traintender.core.scan import scan_section
from traintender.domain.reports.disks import read_disks

MB = 10**6


@pytest.fixture
def disk(shop):
    """A file system of 16.8 MB, which holds the source `a`."""
    folder = shop.root / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=False).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    shop.configure(trainings={"a": {"path": "disk/a"}})
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def leave_free(disk, size):
    (disk / "ballast").unlink(missing_ok=True)
    (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - int(size)))


def alarms(shop, minutes=0):
    shop.run("trainings", later(minutes=minutes))
    return [one for one in shop.summary.findings if one.kind == "disk_filling"]


def severities(shop, minutes=0):
    return [one.severity for one in alarms(shop, minutes)]


def test_two_sources_give_one_finding_although_no_training_writes(shop, disk):
    shop.configure(trainings={"a": {"path": "disk/a"}, "b": {"path": "disk/b"}})
    save(shop, "disk/a/small", 100, MB)
    save(shop, "disk/b/large", 100, 3 * MB)
    assert alarms(shop) == []
    leave_free(disk, 2 * MB)
    assert shop.run("trainings") == {}
    (finding,) = alarms(shop)
    assert (finding.severity, finding.source, finding.run) == ("critical", "a", None)
    assert finding.message == (
        f"{disk} has 2 MB free of 16.8 MB; the next checkpoint of b/large (3 MB) will not fit; "
        "the runs whose checkpoints hold most: b/large (3 MB), a/small (1 MB)"
    )
    leave_free(disk, MB)
    assert not is_outdated(scan_section(shop.fleet.section("trainings")))
    assert [(one.id, one.since) for one in alarms(shop)] == [(finding.id, finding.since)]
    (disk / "ballast").unlink()
    assert alarms(shop) == []


def test_checkpoints_that_pile_up_warn_ahead_and_show_in_the_status(shop, disk):
    seen = []
    for count in range(1, 9):
        save(shop, "disk/a/run", 100 * count, MB)
        seen += [severities(shop, 60 * count)]
    assert seen == [[]] * 6 + [["warning"]] * 2
    status = ["status", "--fleet", str(shop.fleet_file)]
    (shown,) = json.loads(CliRunner().invoke(app, [*status, "--json"]).stdout)["disks"]
    assert (shown["path"], shown["free"]) == (str(disk), shutil.disk_usage(disk).free)
    assert shown["growth_per_hour"] == pytest.approx(MB, rel=0.02)
    assert shown["seconds_until_full"] == pytest.approx(8.65 * 3600, rel=0.02)
    text = CliRunner().invoke(app, status).stdout
    assert f"{disk}: 8.72 MB free of 16.8 MB, grows by 1.01 MB an hour, full in 9 h" in text


@pytest.mark.slow
def test_rotation_on_a_tight_disk_raises_nothing(shop, disk):
    shop.configure(trainings={"a": {"path": "disk/a", "stall_after": "1d"}})
    for step in (200, 300):
        save(shop, "disk/a/run", step, 2 * MB)
    leave_free(disk, 3 * MB)
    for count in range(4, 10):
        assert alarms(shop, 60 * count) == []
        save(shop, "disk/a/run", 100 * count, 2 * MB)
        assert alarms(shop, 60 * count + 1) == []
        shutil.rmtree(disk / f"a/run/checkpoint-{100 * count - 200}")


def test_free_space_that_hovers_at_the_limit_does_not_flap(shop, disk):
    save(shop, "disk/a/run", 100, 2 * MB)
    for minutes, free in enumerate((1.9, 2.1, 1.9, 2.1)):
        leave_free(disk, free * MB)
        assert severities(shop, minutes) == ["critical"]
    assert severities(shop, 70) == []


def test_a_finished_run_needs_no_room_but_a_full_disk_is_told(shop, disk):
    save(shop, "disk/a/run", 100, 2 * MB, planned=100)
    leave_free(disk, MB)
    assert severities(shop) == []
    leave_free(disk, 0)
    assert severities(shop) == ["warning"]


def test_the_finding_outlasts_a_source_that_cannot_be_listed_but_not_one_that_is_dropped(shop, disk):
    save(shop, "disk/a/run", 100, 2 * MB)
    leave_free(disk, MB)
    before = alarms(shop)
    (disk / "a").rename(disk / "away")
    assert alarms(shop) == before != []
    shop.configure()
    assert (alarms(shop), read_disks(shop.fleet.output)) == ([], [])


def test_the_disk_is_the_one_that_a_link_takes_the_checkpoints_to(shop, disk):
    shop.configure(trainings={"a": {"path": "home", "log": {"file": "log.csv"}}})
    shop.put("home/run/log.csv", "step,loss\n1,2.0\n2,1.0\n")
    shop.put("disk/saves/step_2.pt", bytes(2 * MB))
    (shop.root / "home/run/checkpoints").symlink_to(disk / "saves")
    leave_free(disk, MB)
    assert alarms(shop)[0].message.startswith(f"{disk} has")


def test_damaged_readings_count_as_absent(shop):
    shop.configure(trainings={"a": {"path": "in"}})
    save(shop, "in/run", 100)
    shop.put("out/alerts/disks.json", "{")
    shop.run("trainings")
    (disk,) = read_disks(shop.fleet.output)
    assert (disk.sources, disk.growth_per_hour, disk.holders[0].run) == (["a"], None, "run")
