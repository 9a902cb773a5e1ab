"""Which files a Hugging Face model needs to load, by what its configs and its code refer to. No code is run."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from traintender.core.documents import parse_json, section
from traintender.core.errors import BadInputError
from traintender.core.locations import InputFile
from traintender.formats.checkpoints.hugging_face_files import MODULES, PART_OF_MODEL, TOKENIZER_FILE
from traintender.formats.checkpoints.training_state import is_training_file

_CONFIG = re.compile(r"(?:(?:tokenizer|\w*processor)_)?config\.json")
_MODEL_CODE = re.compile(r"(?:modeling|configuration|tokenization|\w*processing)_\w+\.py")
_RELATIVE_IMPORT = re.compile(r"^[ \t]*from[ \t]+(\.+)([\w.]*)[ \t]+import[ \t]*(\([^)]*|.*)", re.MULTILINE)
_VOCABULARY_FILES = re.compile(r"vocab_files_names\b[^={}\n]*=\s*\{([^}]*)", re.IGNORECASE)
_MODULES_WITH_FILES = ("Pooling", "Dense")


@dataclass
class Needs:
    """The files besides its weights and its config without which a model is of no use."""

    found: set[str] = field(default_factory=set)
    in_use: set[str] = field(default_factory=set)  # the code that its configs lead to
    missing: dict[str, str] = field(default_factory=dict)  # for each, the file that refers to it


def needs_among(files: Mapping[str, InputFile]) -> Needs:
    """What the model needs among these files, given by their paths from its folder."""
    needs = Needs({name for name in files if re.fullmatch(f"{TOKENIZER_FILE}|{PART_OF_MODEL}", name)})
    classes = [one for name in files if _CONFIG.fullmatch(name) for one in _classes_in(_document(files[name]))]
    modules = _document(files[MODULES]) if MODULES in files else None
    for module in (one for one in modules if isinstance(one, dict)) if isinstance(modules, list) else ():
        classes.append(kind := str(module.get("type")))
        if folder := module.get("path"):
            inside = {name for name in files if name.startswith(f"{folder}/") and not is_training_file(name)}
            needs.found |= inside
            if not inside and kind.endswith(_MODULES_WITH_FILES):
                needs.missing[f"{folder}/"] = MODULES
    # A class of another repository is written as `owner/name--module.Class`, and so matches no file.
    named = {f"{one.rpartition('.')[0].replace('.', '/')}.py" for one in classes} & files.keys()
    needs.in_use = _follow_imports(named, files, needs.missing)
    # Code that no config names may be a leftover, so what it lacks does not count.
    needs.found |= needs.in_use | _follow_imports(set(filter(_MODEL_CODE.fullmatch, files)) - needs.in_use, files, {})
    return needs


def _document(file: InputFile) -> Any:
    with suppress(BadInputError):  # a damaged config is the gate's business
        return parse_json(file.read())
    return None


def _classes_in(config: Any) -> Iterator[str]:
    auto_map = config.get("auto_map") if isinstance(config, dict) else None
    pipelines = [one.get("impl") for one in section(config, "custom_pipelines").values() if isinstance(one, dict)]
    for entry in [*(auto_map.values() if isinstance(auto_map, dict) else [auto_map]), *pipelines]:
        yield from (one for one in (entry if isinstance(entry, list) else [entry]) if isinstance(one, str))


def _follow_imports(modules: set[str], files: Mapping[str, InputFile], missing: dict[str, str]) -> set[str]:
    """These modules with all that they import relatively, and with the vocabulary files that they name."""
    found, waiting = set(modules), sorted(modules)
    while waiting:
        importer = waiting.pop()
        code = files[importer].read().decode("utf-8-sig", "replace")
        for names in _VOCABULARY_FILES.findall(code):
            found |= set(re.findall(r""":\s*["']([^"']+)["']""", names)) & files.keys()
        for dots, module, names in _RELATIVE_IMPORT.findall(code):
            path = posixpath.normpath(posixpath.join(importer, *[".."] * len(dots), *module.split(".")))
            imported = set(_files_of_import(path, re.findall(r"\w+", names))) & files.keys()
            if module and not imported and not path.startswith(".."):
                missing[f"{path}.py"] = importer
            waiting += sorted(imported - found)
            found |= imported
    return found


def _files_of_import(path: str, names: list[str]) -> Iterator[str]:
    """The files that `from <path> import <names>` may run."""
    yield from (posixpath.normpath(f"{path}/{name}{ending}") for name in names for ending in (".py", "/__init__.py"))
    yield f"{path}.py"
    while path not in ("", "."):
        yield f"{path}/__init__.py"
        path = posixpath.dirname(path)
