"""Counts tokens as the model's tokenizer gives them: no special tokens, padding or truncation."""

from collections.abc import Callable, Sequence
from pathlib import Path

from traintender.core.errors import BadInputError, UnavailableError, missing_extra

Count = Callable[[Sequence[str]], list[int]]


def from_json(definition: bytes) -> Count:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_buffer(definition)
    except ValueError as error:
        raise BadInputError(f"not a tokenizer.json: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda texts: [len(tokens) for tokens in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def from_hub(name: str) -> Count:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError

    try:
        return from_json(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())
    except RemoteEntryNotFoundError:
        return from_transformers(name)
    except HFValidationError as error:
        raise BadInputError(f"the tokenizer `{name}` is neither a file, a folder nor a Hugging Face name") from error
    except OSError as error:
        cause = str(error).strip().splitlines()[0]
        message = f"the tokenizer `{name}` is no file or folder, and Hugging Face did not supply it: {cause}"
        raise UnavailableError(message) from error


def from_transformers(name: str) -> Count:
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
