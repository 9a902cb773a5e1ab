"""Which files of a work directory make a Hugging Face model."""

import posixpath
import re
from collections.abc import Mapping

from traintender.core.locations import InputFile
from traintender.domain.checkpoints import SavedModel
from traintender.domain.runs import WorkDir
from traintender.formats.checkpoints.hugging_face_files import MODEL_FILE, TOKENIZER_FILE, WEIGHTS
from traintender.formats.checkpoints.hugging_face_needs import needs_among
from traintender.formats.checkpoints.training_state import files_left_out, is_training_file

_PROCESSOR_FILE = re.compile(r"\w*processor_config\.json|\w*processing_\w+\.py")


def model_at_top(work_dir: WorkDir) -> SavedModel | None:
    """The model at the top of a work directory. That can hold anything, so only what the model needs is taken."""
    present = work_dir.files_below("")
    if not any(map(WEIGHTS.match, present)):
        return None
    needed = needs_among(present).found
    files = {name: file for name, file in present.items() if name in needed or re.fullmatch(MODEL_FILE, name)}
    return SavedModel(work_dir.address, files, {}, sorted(needed), files_left_out(present, files))


def model_in_checkpoint(work_dir: WorkDir, name: str) -> SavedModel | None:
    """The model in a checkpoint's folder, which is all that is there but the state of the training."""
    present = work_dir.files_below(name)
    own = {path: file for path, file in present.items() if not is_training_file(path)}
    address = f"{work_dir.address}/{name}"
    if not any(map(WEIGHTS.match, own)):
        # PEFT gives a named adapter a folder of its own, and the tokenizer lies beside that.
        adapters = [posixpath.dirname(path) for path in own if re.fullmatch(r"[^/]+/adapter_config\.json", path)]
        if len(adapters) != 1:
            return None
        address, start = f"{address}/{adapters[0]}", f"{adapters[0]}/"
        beside = {path: file for path, file in own.items() if not path.startswith(start)}
        own = beside | {path.removeprefix(start): file for path, file in own.items() if path.startswith(start)}
        if not any(map(WEIGHTS.match, own)):
            return None
    files = _lent_by_top(work_dir, own) | own
    taken = {file.path for file in own.values()}
    left_out = files_left_out(present, {path for path, file in present.items() if file.path in taken})
    return SavedModel(address, files, {}, sorted(needs_among(files).found), left_out)


def why_no_model(work_dir: WorkDir, name: str) -> str:
    """The end of a message about a checkpoint without a model, where its files show what to do."""
    paths = work_dir.files_below(name)
    if any(path.startswith("global_step") for path in paths):
        return "; it has only DeepSpeed's states, so gather the weights into it with its `zero_to_fp32.py`"
    if any(path.startswith("pytorch_model_fsdp") for path in paths):
        return "; it has only FSDP's states, so merge them into it with `accelerate merge-weights`, and add the config"
    return ""


def _lent_by_top(work_dir: WorkDir, own: Mapping[str, InputFile]) -> dict[str, InputFile]:
    """The tokenizer, processor and code that lie only at the top, since the script did not give the Trainer them."""
    top = work_dir.files_below("")
    lent = {name: file for name, file in top.items() if re.fullmatch(TOKENIZER_FILE, name) and name not in own}
    if any(re.fullmatch(TOKENIZER_FILE, name) and not _PROCESSOR_FILE.fullmatch(name) for name in own):
        # The files of two tokenizers must not be mixed.
        lent = {name: file for name, file in lent.items() if _PROCESSOR_FILE.fullmatch(name)}
    offered = {name: file for name, file in top.items() if name.endswith(".py")} | lent
    return {name: offered[name] for name in needs_among(offered | dict(own)).in_use & offered.keys()} | lent
