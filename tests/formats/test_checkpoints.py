"""Which checkpoints the inventory finds, and whether it holds them to be whole."""

import os
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import finished_log, saved, trained
from traintender.core.locations import InputFile
from traintender.core.patterns import Match
from traintender.core.storage.store import Entry
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints import CHECKPOINT_FORMATS, find_checkpoints
from traintender.formats.checkpoints.base import NoModelError

MARKER = "latest_checkpointed_iteration.txt"


def inventory(shop, files):
    shop.configure(trainings={"all": {"path": "in"}})
    if not (shop.root / "in/run/1.log.json").exists():
        shop.put("in/run/1.log.json", finished_log())
    shop.put_all("in/run", files)
    shop.run("trainings")
    checkpoints = shop.report("trainings/all/run/report.json")["checkpoints"]
    return {one["name"]: (one["format"], one["position"], one["files"], one["whole"]) for one in checkpoints}


def listed(*paths):
    files = {path: InputFile(None, Entry(path, 1, "v", 0, 0), Match(None, None, path)) for path in paths}
    return WorkDir("run", "/runs/run", files, {})


@pytest.mark.parametrize("place", ["", "checkpoints/", "out/ckpt/"])
def test_megatrons_marker_says_which_saves_are_whole(shop, place):
    files = {f"{place}iter_{at:07}/mp_rank_0{rank}/model_optim_rng.pt": "x" for at in (100, 200) for rank in (0, 1)}

    def verdicts(more):
        found = inventory(shop, more)
        assert {name: one[:3] for name, one in found.items()} == {
            f"{place}iter_0000100": ("megatron", 100, 2),
            f"{place}iter_0000200": ("megatron", 200, 2),
        }
        return {position: whole for _, position, _, whole in found.values()}

    assert verdicts(files) == {100: False, 200: False}
    assert verdicts({place + MARKER: "100"}) == {100: True, 200: False}
    assert verdicts({place + MARKER: ""}) == {100: None, 200: None}
    assert verdicts({place + MARKER: "200\n"}) == {100: True, 200: True}
    assert verdicts({place + MARKER: "release"}) == {100: None, 200: None}


def test_a_torn_save_that_megatron_went_past_is_not_whole(shop):
    files = {"iter_0000100/__0_0.distcp": "x", "iter_0000100/common.pt": "x", MARKER: "200"}
    files |= {f"iter_0000200/{name}": "x" for name in ("__0_0.distcp", "common.pt", ".metadata", "metadata.json")}
    assert inventory(shop, files) == {
        "iter_0000100": ("megatron", 100, 2, False),
        "iter_0000200": ("megatron", 200, 4, True),
    }


@pytest.mark.slow
def test_what_torch_really_saves_is_whole_once_its_metadata_are_there(shop):
    import torch
    from torch.distributed import checkpoint

    run = shop.root / "in/run"
    for name in ("checkpoint/step-10", "checkpoint/step-20", "saves/step_30/model", "final"):
        with warnings.catch_warnings(action="ignore"):
            checkpoint.save({"weight": torch.ones(4)}, checkpoint_id=run / name, no_dist=True)
    for name in ("checkpoint/step-20", "final"):
        os.rename(run / name / ".metadata", run / name / ".metadata.tmp")
    assert inventory(shop, {}) == {
        "checkpoint/step-10": ("torchtitan", 10, 2, True),
        "checkpoint/step-20": ("torchtitan", 20, 1, False),
        "saves/step_30/model": ("torch_dcp", 30, 2, True),
        "final": ("torch_dcp", None, 1, False),
    }
    os.rename(run / "final/.metadata.tmp", run / "final/.metadata")
    assert inventory(shop, {})["final"] == ("torch_dcp", None, 2, True)


def test_torchtitans_last_save_may_be_safetensors_and_results_are_no_checkpoint(shop):
    files = {"checkpoint/step-5/model-00001-of-00001.safetensors": "x", "evals/step-5/results.json": "{}"}
    assert inventory(shop, files) == {"checkpoint/step-5": ("torchtitan", 5, 1, False)}
    index = {"checkpoint/step-5/model.safetensors.index.json": "{}"}
    assert inventory(shop, index) == {"checkpoint/step-5": ("torchtitan", 5, 2, True)}


def test_deepspeeds_marker_is_optional(shop):
    names = ("mp_rank_00_model_states.pt", "bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt")
    files = {f"ds/global_step{at}/{name}": "x" for at in (5, 10, 15) for name in names}
    assert [one[3] for one in inventory(shop, files).values()] == [None, None, None]
    assert inventory(shop, {"ds/latest": "global_step10", f"tags/warm/{names[0]}": "x", "tags/latest": "warm"}) == {
        "tags/warm": ("deepspeed", None, 1, True),
        "ds/global_step5": ("deepspeed", 5, 2, True),
        "ds/global_step10": ("deepspeed", 10, 2, True),
        "ds/global_step15": ("deepspeed", 15, 2, False),
    }


def test_single_files_are_whole_when_their_archive_is(shop):
    whole = saved(trained())
    names = ["checkpoints/epoch=8-step=1863.ckpt", "weights/best.pt", "weights/epoch0.pt", "model_0004999.pth"]
    names += ["checkpoint-12.pth.tar", "checkpoints/ckpt_step_70.pt", "model_final.pth", "data/train.pt"]
    files = dict.fromkeys(names, whole) | {"checkpoints/last.ckpt": whole[:-30], "weights/last.pt": b""}
    assert inventory(shop, files) == {
        "checkpoints/epoch=8-step=1863.ckpt": ("lightning", 1863, 1, True),
        "checkpoints/last.ckpt": ("lightning", None, 1, False),
        "weights/best.pt": ("ultralytics", None, 1, True),
        "weights/last.pt": ("ultralytics", None, 1, False),
        "weights/epoch0.pt": ("ultralytics", 1, 1, True),
        "model_0004999.pth": ("torch", 5000, 1, True),
        "model_final.pth": ("torch", None, 1, True),
        "checkpoint-12.pth.tar": ("torch", 13, 1, True),
        "checkpoints/ckpt_step_70.pt": ("torch", 70, 1, True),
    }


FOLDERS = ["checkpoint-5", "iter_0000005", "step-5", "global_step5", "weights", "checkpoints", "last.ckpt"]
NAMES = [".metadata", "__0_0.distcp", "mp_rank_00_model_states.pt", "last.pt", "last.ckpt", "iter_5.pth", "a.pth"]
PATHS = st.builds(
    lambda folders, name: "/".join([*folders, name]),
    st.lists(st.sampled_from(FOLDERS), max_size=3),
    st.sampled_from(NAMES),
)


@pytest.mark.slow
@given(st.sets(PATHS, max_size=25))
def test_no_file_is_counted_twice_and_openmmlab_takes_only_its_own(paths):
    found = [(one.name, file.path) for one, checkpoint in find_checkpoints(listed(*paths)) for file in checkpoint.files]
    assert len({path for _, path in found}) == len(found)
    assert {path for name, path in found if name == "openmmlab"} == paths & {"iter_5.pth"}


@pytest.mark.parametrize(
    "checkpoint_format", [one for one in CHECKPOINT_FORMATS if not one.model_files], ids=lambda one: one.name
)
def test_a_format_that_cannot_be_published_says_so_by_name(checkpoint_format):
    with pytest.raises(NoModelError, match=f"/runs/run holds checkpoints of the format `{checkpoint_format.name}`"):
        checkpoint_format.model_in(listed(), None)
