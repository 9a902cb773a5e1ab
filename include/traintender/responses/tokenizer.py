"""Counts tokens as the model's tokenizer gives them: no special tokens, padding or truncation."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from traintender.core.documents import decode
from traintender.core.errors import BadInputError, UnavailableError, missing_extra
from traintender.core.ledger import blaming
from traintender.core.places import Input, Places

Count = Callable[[Sequence[str]], list[int]]

_DEFINITIONS = ("tokenizer.json", "tokenizer_config.json")


def local_definition(name: str, places: Places) -> Input | None:
    """The file that defines the tokenizer, unless the name is one on Hugging Face."""
    candidates = (name, *(f"{name.rstrip('/')}/{file}" for file in _DEFINITIONS))
    return next(filter(None, map(places.file, candidates)), None)


def load(name: str, definition: Input | None) -> Count:
    if definition is None:
        return _from_hub(name)
    if definition.name == "tokenizer_config.json":
        return _from_transformers(definition.store.address)
    with blaming(definition):
        return _from_json(definition.read())


def _from_json(definition: bytes) -> Count:
    from tokenizers import Tokenizer

    try:
        tokenizer: Any = Tokenizer.from_str(decode(definition))
        if hasattr(tokenizer, "compile"):  # since tokenizers 1.0
            tokenizer.padding = tokenizer.truncation = None
            encode = tokenizer.compile().encode_batch
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
            encode = tokenizer.encode_batch_fast
    except Exception as error:  # before 1.0, tokenizers raises nothing more specific
        raise BadInputError(f"not a tokenizer.json: {error}") from error
    return lambda texts: list(map(len, encode(texts, add_special_tokens=False)))


def _from_hub(name: str) -> Count:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError

    try:
        return _from_json(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())
    except RemoteEntryNotFoundError:
        return _from_transformers(name)
    except HFValidationError as error:
        raise BadInputError(f"the tokenizer `{name}` is neither a file, a folder nor a Hugging Face name") from error
    except OSError as error:
        cause = str(error).strip().splitlines()[0]
        message = f"the tokenizer `{name}` is no file or folder, and Hugging Face did not supply it: {cause}"
        raise UnavailableError(message) from error


def _from_transformers(name: str) -> Count:
    """For tokenizers that come without a `tokenizer.json`."""
    try:
        from transformers import AutoTokenizer
    except ImportError as error:
        raise missing_extra("transformers", f"the tokenizer `{name}` has no tokenizer.json, so it") from error
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (ValueError, ImportError) as error:
        raise UnavailableError(f"cannot load the tokenizer `{name}`: {' '.join(str(error).split())}") from error
    return lambda texts: [len(tokenizer.tokenize(text)) for text in texts]
