"""Consolidating what `torch.distributed.checkpoint` really saves."""

import io
import itertools
import json
import os
import pickle
import tempfile
import warnings
from contextlib import ExitStack

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import saved
from traintender.core.errors import BadInputError
from traintender.core.locations import InputFile
from traintender.core.patterns import Match
from traintender.core.storage.folder import Folder
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints import dcp_chunks, dcp_weights, find_checkpoints
from traintender.formats.checkpoints.dcp_metadata import Chunk

pytestmark = pytest.mark.slow
WEIGHTS = {"a.weight": torch.arange(600.0).reshape(20, 30), "a.bias": torch.full((20,), 7.0)}


def files_in(folder):
    store = Folder(folder)
    return {path: InputFile(store, entry, Match(None, None, path)) for path, entry in store.index().items()}


def save(folder, state, **options):
    from torch.distributed import checkpoint

    with warnings.catch_warnings(action="ignore"):
        checkpoint.save(state, storage_writer=checkpoint.FileSystemWriter(folder, **options), no_dist=True)


def consolidated(folder):
    """The published files' bytes by name, and what was left out."""
    work_dir = WorkDir("run", str(folder), files_in(folder), {})
    its_format, checkpoint = next(one for one in find_checkpoints(work_dir) if one[0].holds_a_model(one[1]))
    model, published = its_format.model_in(work_dir, checkpoint), {}
    with ExitStack() as scratch:
        weights = its_format.load(model, TrainingSettings(path="."), scratch)
        for name, content in weights.pack().files.items():
            with content.open() as file:
                file.seek(0)
                published[name] = file.read()
    return published, [*model.left_out, *weights.left_out]


@given(data=st.data(), shape=st.lists(st.integers(1, 6), max_size=3), block=st.sampled_from([4, 24, 100, 1 << 20]))
def test_chunks_of_any_grid_and_layout_come_together_in_blocks_of_any_size(tmp_path_factory, data, shape, block):
    whole = torch.arange(1.0, 1 + torch.Size(shape).numel()).reshape(shape)
    cuts = [sorted({0, size} | data.draw(st.sets(st.integers(0, size), max_size=1))) for size in shape]
    shard, chunks, folder = io.BytesIO(), [], tmp_path_factory.mktemp("dcp")
    for sides in data.draw(st.permutations(list(itertools.product(*map(itertools.pairwise, cuts))))):
        part, axes = whole[tuple(slice(*side) for side in sides)], data.draw(st.permutations(range(len(shape))))
        start, stored = shard.tell(), torch.empty_permuted(part.shape, axes).copy_(part)
        shard.write(saved(stored))
        chunks.append(Chunk(tuple(side[0] for side in sides), tuple(part.shape), "s", range(start, shard.tell()), ()))
    (folder / "s").write_bytes(shard.getvalue())
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryFile() as file:
        patch.setattr(dcp_chunks, "BLOCK", block)
        file.truncate(8 + whole.nbytes)
        for chunk in chunks:
            dcp_chunks.copy_chunk("w", chunk, files_in(folder)["s"], dcp_chunks.Target(file, 8, tuple(shape), 4))
        file.seek(0)
        assert file.read() == bytes(8) + whole.numpy().tobytes()


def test_a_large_model_gets_shards_and_an_index_and_its_config_goes_along(tmp_path, monkeypatch):
    monkeypatch.setattr(dcp_weights, "LARGEST_SHARD", 1000)
    optimizer = {"state": {"a": {"exp_avg": torch.full((3,), torch.nan)}}, "param_groups": [{"lr": 0.1}]}
    save(tmp_path / "final", {"app": {"model": WEIGHTS | {"a._extra_state": "text"}, "adam": optimizer}})
    (tmp_path / "final/config.json").write_text("{}")
    (tmp_path / "final/meta.pt").write_text("x")
    files, left_out = consolidated(tmp_path)
    shards = {"a.bias": "model-00001-of-00002.safetensors", "a.weight": "model-00002-of-00002.safetensors"}
    assert json.loads(files.pop("model.safetensors.index.json")) == {
        "metadata": {"total_size": 2480},
        "weight_map": shards,
    }
    assert files.pop("config.json") == b"{}"
    loaded = {name: safetensors.torch.load(data) for name, data in files.items()}
    torch.testing.assert_close(loaded, {shard: {name: WEIGHTS[name]} for name, shard in shards.items()})
    assert left_out == ["meta.pt", ".metadata: app.adam", ".metadata: app.model.a._extra_state"]


@pytest.mark.parametrize("folder", ["step-5", "saves/step_5"])
def test_a_model_that_is_saved_apart_from_its_optimizer(tmp_path, folder):
    save(tmp_path / folder / "optimizer", {"state": {"a": torch.ones(2)}, "param_groups": [{"lr": 0.1}]})
    save(tmp_path / folder / "model", WEIGHTS)
    torch.testing.assert_close(safetensors.torch.load(consolidated(tmp_path)[0]["model.safetensors"]), WEIGHTS)


def test_torchtitans_last_save_as_safetensors_is_published_without_the_ranks_parts(tmp_path):
    shard, index = "model-00001-of-00001.safetensors", "model.safetensors.index.json"
    (tmp_path / "step-5/sharded").mkdir(parents=True)
    for name in (shard, f"sharded/shard-00001-{shard}"):
        safetensors.torch.save_file(WEIGHTS, tmp_path / "step-5" / name)
    (tmp_path / "step-5" / index).write_text(json.dumps({"weight_map": dict.fromkeys(WEIGHTS, shard)}))
    files, left_out = consolidated(tmp_path)
    assert (sorted(files), left_out) == ([shard, index], ["sharded/"])


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_code_runs_from_the_metadata_or_from_an_item(tmp_path):
    marker, folder = tmp_path / "made", tmp_path / "step-5"
    save(folder, WEIGHTS | {"note": MakesAFolder(marker)})
    metadata = pickle.loads((folder / ".metadata").read_bytes())
    metadata.storage_meta = MakesAFolder(marker)
    (folder / ".metadata").write_bytes(pickle.dumps(metadata))
    torch.testing.assert_close(safetensors.torch.load(consolidated(tmp_path)[0]["model.safetensors"]), WEIGHTS)
    (folder / ".metadata").write_bytes(pickle.dumps(MakesAFolder(marker)))
    with pytest.raises(BadInputError, match=r"\.metadata: it is .* not the metadata of a distributed checkpoint"):
        consolidated(tmp_path)
    assert not marker.exists()


def without_a_chunk(data):
    metadata = pickle.loads(data)
    metadata.state_dict_metadata["a.bias"].size = torch.Size([40])
    return pickle.dumps(metadata)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (".metadata", lambda data: data[:-40], r"\.metadata: it is truncated"),
        (".metadata", without_a_chunk, r"the chunks of `a.bias` do not add up to its shape \(40,\)"),
        (".metadata", lambda data: data.replace(b"__0_0.distcp", b"__1_0.distcp"), "the shard __1_0.distcp is missing"),
        ("__0_0.distcp", lambda data: data[:-1], "the shard __0_0.distcp is truncated"),
        ("__0_0.distcp", lambda data: bytes(len(data)), r"distcp: it is .* `a.bias` is not where"),
        ("__0_0.distcp", lambda data: data.replace(b"\0\0\xe0\x40" * 20, bytes(80)), "`a.bias` fails its checksum"),
    ],
    ids=["metadata cut", "chunk missing", "shard missing", "shard cut", "shard wiped", "values changed"],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, name, change, cause):
    save(tmp_path / "step-5", WEIGHTS)
    file = tmp_path / "step-5" / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(BadInputError, match=cause):
        consolidated(tmp_path)


def test_weights_that_are_not_finite_or_are_missing_are_refused(tmp_path):
    save(tmp_path / "a/step-5", WEIGHTS | {"b.weight": torch.tensor([torch.nan])})
    with pytest.raises(BadInputError, match=r"step-5: `b\.weight` holds NaN"):
        consolidated(tmp_path / "a")
    save(tmp_path / "b/step-5", {"optimizer": WEIGHTS})
    with pytest.raises(BadInputError, match="step-5: it holds no weights"):
        consolidated(tmp_path / "b")
