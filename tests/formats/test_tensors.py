"""Checking, identifying and storing tensors, with torch and the safetensors library as oracles."""

import hashlib
import io
import json
import struct

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from traintender.core.errors import BadInputError
from traintender.formats.checkpoints.element_types import element_type
from traintender.formats.checkpoints.safetensors_file import read_safetensors, write_safetensors
from traintender.formats.checkpoints.tensors import check_and_digest
from traintender.formats.checkpoints.torch_file import stored_tensors
from traintender.formats.checkpoints.training_state import name_weights, without_training_state

INF = float("inf")
SHORT_FLOATS = [torch.float16, torch.bfloat16, torch.float8_e5m2, torch.float8_e4m3fn, torch.float8_e8m0fnu]
SHORT_FLOATS += [torch.float8_e5m2fnuz, torch.float8_e4m3fnuz]


def digest(tensors, *globs):
    return check_and_digest(stored_tensors(tensors), globs)


def read(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    with (tmp_path / "file").open("rb") as file:
        return check_and_digest(read_safetensors(file).items())


@pytest.mark.parametrize("dtype", [*SHORT_FLOATS, torch.float32, torch.float64, torch.complex64], ids=str)
def test_bits_show_nan_and_infinity_as_torch_sees_them(dtype):
    kind = element_type(str(dtype), "w")
    if dtype.itemsize == 1:
        values = torch.arange(256, dtype=torch.uint8).view(dtype)
    else:
        most = torch.finfo(dtype).max
        values = torch.tensor([0, -0.0, 1, most, -most, INF, -INF, torch.nan, -torch.nan], dtype=dtype)
    for value in values.split(1):
        wide = value.to(torch.complex128)
        expected = bool(wide.isnan()), bool(wide.isinf())
        assert kind.find_not_finite(bytes(dtype.itemsize) + value.view(torch.uint8).numpy().tobytes()) == expected


def test_the_digest_is_of_names_types_shapes_and_values_as_first_released(tmp_path):
    tensors = {"b": torch.tensor([[1.0, 2.0]]), "a": torch.tensor(3, dtype=torch.int16)}
    spelled = b"a\0torch.int16\0()\0" + struct.pack("<h", 3) + b"b\0torch.float32\0(1, 2)\0" + struct.pack("<2f", 1, 2)
    assert digest(tensors) == read(tmp_path, safetensors.torch.save(tensors)) == hashlib.sha256(spelled).hexdigest()


@pytest.mark.slow
@given(
    st.dictionaries(
        st.sampled_from(["a", "b.0", "größe", "z", "Z"]),
        st.tuples(
            st.sampled_from([torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.float8_e4m3fn]),
            st.lists(st.integers(0, 4), max_size=3),
            st.booleans(),
        ),
        max_size=5,
    )
)
def test_the_library_reads_what_is_written(described):
    tensors = {"first": torch.ones(3)}
    for name, (dtype, shape, is_strided) in described.items():
        whole = (torch.arange(2 * torch.Size(shape).numel()) % 7).to(dtype)
        tensors[name] = (whole[::2] if is_strided else whole[: len(whole) // 2]).reshape(shape)
    write_safetensors(dict(stored_tensors(tensors)), file := io.BytesIO())
    torch.testing.assert_close(safetensors.torch.load(file.getvalue()), tensors, rtol=0, atol=0)


def test_float4_is_read_from_both_formats_and_written(tmp_path):
    tensors = {"w": torch.arange(250, 256, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2)}
    assert digest(tensors) == read(tmp_path, safetensors.torch.save(tensors))
    with (tmp_path / "written").open("wb") as file:
        write_safetensors(dict(stored_tensors(tensors)), file)
    back = safetensors.torch.load_file(tmp_path / "written")["w"]
    assert (back.dtype, back.view(torch.uint8).tolist()) == (torch.float4_e2m1fn_x2, [[250, 251, 252], [253, 254, 255]])


def handmade(header, data=bytes(8)):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


ENTRY = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "its header is longer than the file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "its header is longer than the file"),
        (handmade([1]), "no list of tensors"),
        (handmade({"w": ENTRY}, bytes(7)), "where its header gives"),
        (handmade({"w": ENTRY}, bytes(9)), "where its header gives"),
        (handmade({"w": ENTRY, "v": ENTRY}), "the place of `w` does not fit"),
        (handmade({"w": ENTRY | {"shape": [3]}}), "the place of `w` does not fit"),
        (handmade({"w": ENTRY | {"shape": [-2]}}), "`w` has no type or no shape"),
        (handmade({"w": ENTRY | {"dtype": "F3"}}), "`w` has the type F3"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_sound_safetensors_is_refused(tmp_path, data, cause):
    with pytest.raises(BadInputError, match=cause):
        read(tmp_path, data)


@pytest.mark.parametrize("name", ["tower.q_proj.input_min", "output_max", "observer.min_val", "attn.causal_mask"])
def test_a_bound_or_a_mask_may_be_infinite_but_not_nan(name):
    assert digest({name: torch.tensor([-INF, INF])}) != digest({name: torch.tensor([INF, INF])})
    with pytest.raises(BadInputError, match="NaN"):
        digest({name: torch.tensor([INF, torch.nan])})


@pytest.mark.parametrize("name", ["max_pool.weight", "softmax", "mask_token", "logit_scale", "attn.bias"])
def test_other_tensors_may_be_infinite_only_if_the_settings_name_them(name):
    content = {"state_dict": {name: torch.tensor(-INF)}}
    with pytest.raises(BadInputError, match=f"`state_dict/{name}` holds .* `publish_allow_infinite`"):
        digest(content, "other*")
    assert digest(content, name) == digest(content, f"*{name[-3:]}")


@pytest.mark.parametrize("name", ["q.lora_B.weight", "embed.lora_embedding_A", "attn.in_proj_weight", "norm.bias"])
def test_an_empty_parameter_is_refused_and_an_empty_buffer_is_not(name):
    sound = {"a.weight": torch.ones(2), "a._extra_state": torch.ones(0), "pruned.weight": torch.ones(0, 4)}
    assert digest(sound)
    with pytest.raises(BadInputError, match=f"`{name}` is empty, .* ZeRO-3"):
        digest(sound | {name: torch.ones(0)})
    with pytest.raises(BadInputError, match="`prompt_embeddings` is empty"):
        digest({"prompt_embeddings": torch.ones(0)})


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("model.a amp scaler.mean optimizer/state.a.exp_avg train_state/step()", "model.a amp scaler.mean"),
        ("a optimizer.state.a.exp_avg rng_state", "a"),
        ("app/model/a app/model/n() app/optim/state/a/exp_avg", "a n"),
        ("model/a model_ema/a class_counts loss() history/0()", "a"),
        ("G/a D/a adam/state/0/exp_avg adam/param_groups/0/lr loss()", "G.a D.a"),
        ("model/a head/a", "model.a head.a"),
        ("ema/a", "a"),
        ("temperature()", "temperature"),
    ],
)
def test_which_tensors_are_the_models_and_what_they_are_called(paths, expected):
    ranks = {tuple(one.removesuffix("()").split("/")): 0 if one.endswith("()") else 1 for one in paths.split()}
    assert list(name_weights({path: ranks[path] for path in without_training_state(ranks)})) == expected.split()
