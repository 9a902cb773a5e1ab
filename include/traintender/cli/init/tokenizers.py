"""Finds the tokenizer of the model that sampled some responses."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

from traintender.cli.init.draft import ASK, Key
from traintender.cli.one_off import here
from traintender.core.documents import parse_json, section
from traintender.core.errors import BadInputError
from traintender.core.locations import InputFile
from traintender.evals.naming import named_steps
from traintender.evals.readers.harness import read_harness
from traintender.evals.readers.recorded import model_path

_FILE = "tokenizer.json"
_QUESTION = f"{ASK} is this the model's own? A file, a folder or a name on Hugging Face"
_HARNESS_SAMPLES = re.compile(r"samples_.+_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")


class Tokenizers:
    """The tokenizers that the files below one folder lead to."""

    def __init__(self, files: Sequence[InputFile]) -> None:
        self._listed = [file for file in files if file.name == _FILE]

    def key_for(self, responses: InputFile) -> Key:
        """The `tokenizer` setting for a file of responses."""
        if not (own := _own_tokenizer(responses)):
            alike = len({file.entry.size for file in self._listed}) == 1
            return Key("tokenizer", self._listed[-1].address if alike else "openai-community/gpt2", _QUESTION)
        folder = posixpath.dirname(own.address)
        if not named_steps(posixpath.basename(folder)):
            return Key("tokenizer", own.address)
        # A checkpoint may be rotated away, while its run's folder stays.
        lasting = _file_at(posixpath.join(posixpath.dirname(folder), _FILE))
        if lasting and _content(lasting) == _content(own):
            return Key("tokenizer", lasting.address)
        return Key("tokenizer", own.address, "name a copy if this checkpoint may be deleted")

    def identity(self, responses: InputFile) -> str | None:
        """A text that is equal for responses whose models have one tokenizer. None where that is unknown."""
        own = _own_tokenizer(responses)
        return _content(own) if own else None


def _own_tokenizer(responses: InputFile) -> InputFile | None:
    return next(filter(None, (_file_at(posixpath.join(one, _FILE)) for one in _model_folders(responses))), None)


def _model_folders(responses: InputFile) -> Iterator[str]:
    """The folders that may hold the model, the surest first."""
    store, folders = responses.store, responses.path.split("/")[:-1]
    named = []
    if harness := _HARNESS_SAMPLES.fullmatch(responses.name):
        with suppress(BadInputError, OSError):
            document = parse_json(store.read("/".join([*folders, f"results_{harness[1]}.json"])))
            if section(document, "results") and (model := read_harness(document).model):
                named.append(model_path(model))
        # The harness names its output folder after the model's path, with `__` for each slash.
        named += [folder.replace("__", "/") for folder in folders[-1:]]
    above = [store.address_of("/".join(folders[:depth])).rstrip("/") for depth in range(len(folders), -1, -1)]
    for path in named:
        yield from [path] if path.startswith(("/", "s3://")) else (posixpath.join(folder, path) for folder in above)
    # The top folder holds everything, so a tokenizer there is no more this model's than any other's.
    yield from above[:-1]


def _file_at(address: str) -> InputFile | None:
    with suppress(OSError, ValueError):
        return here().file(address)
    return None


def _content(file: InputFile) -> str | None:
    with suppress(BadInputError, OSError):
        return sha256(file.read()).hexdigest()
    return None
