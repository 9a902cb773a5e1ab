"""The user's own config, with places for a mixture's weights. Rendering it only puts text together."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from traintender.core.documents import decode
from traintender.core.errors import BadInputError, suggest
from traintender.core.input_tracker import blaming
from traintender.core.locations import InputFile
from traintender.core.records import PermanentRecord
from traintender.mixtures.configs import decimal

# Braces, dollars and square brackets all mean something to shells, Hydra, JSON or chat templates. `<%` does not.
_TAG = re.compile(r"<%(?:%|[ \t]*(?P<word>[^\s%]*)[ \t]*(?P<rest>[^\r\n]*?)[ \t]*(?P<close>%>|(?=[\r\n]|<%)|\Z))")
_BLOCK_LINE = re.compile(r"[ \t]*(<%[ \t]*(?:each|if|end)\b[^%]*%>)\s*")
_WORDS = ("weight", "name", "domain", "each", "if", "end")
_LARGEST = 1 << 20  # bytes


class _Tag(NamedTuple):
    """One `<% word rest %>`, or with the word `text` what stands between two of them."""

    word: str
    rest: str
    line: int
    is_in_comment: bool = False

    def error(self, cause: str) -> BadInputError:
        return BadInputError(f"line {self.line}: `<% {f'{self.word} {self.rest}'.strip()} %>` {cause}")


@dataclass
class _Block:
    """What stands between an `each` or an `if` and its `end`, or outside of all blocks."""

    opening: _Tag | None
    tags: list[_Tag] = field(default_factory=list)

    @property
    def repeats(self) -> bool:
        return self.opening is not None and self.opening.word == "each"


class TemplateText(PermanentRecord):
    """A template as it was read. Each round keeps the one that its configs are rendered from."""

    suffix: str  # of the rendered files, such as `.yaml`
    text: str


class UserTemplate:
    """A template that is known to give each domain of a mixture its weight."""

    def __init__(self, source: TemplateText, domains: Sequence[str], grid: int) -> None:
        self.source, self._domains, self._grid = source, domains, grid
        self._blocks = _blocks(_tags(source.text))
        placed = {domain for block in self._blocks for domain in _placed_by(block, domains)}
        if missing := [domain for domain in domains if domain not in placed]:
            others = f", or for {len(missing) - 1:,} more of the prior's domains" if len(missing) > 1 else ""
            raise BadInputError(
                f"it has no place for the weight of `{missing[0]}`{others}; "
                f"write `<% weight {missing[0]} %>` outside a comment, or use `<% each %>`"
            )

    def render(self, mixture: Sequence[int], name: str) -> bytes:
        """Write the config of a mixture that is given in steps of the grid."""
        steps = dict(zip(self._domains, mixture, strict=True))
        weights = {domain: decimal(count / self._grid) for domain, count in steps.items()}
        parts = []
        for block in self._blocks:
            if block.opening and block.repeats:
                used = (_fill(block, weights, name, domain) for domain in steps if steps[domain])
                parts.append(block.opening.rest.join(used))
            elif block.opening is None or steps[block.opening.rest]:
                parts.append(_fill(block, weights, name, block.opening.rest if block.opening else ""))
        return "".join(parts).encode()


def load_template(file: InputFile, domains: Sequence[str], grid: int) -> UserTemplate:
    """Read a template's file, and check it against the prior's domains."""
    suffix = posixpath.splitext(re.sub(r"\.(template|tmpl|tpl|in)$", "", file.name))[1]
    with blaming(file):
        return UserTemplate(TemplateText(suffix=suffix, text=decode(file.read(_LARGEST))), domains, grid)


def _fill(block: _Block, weights: Mapping[str, str], name: str, domain: str) -> str:
    def value(tag: _Tag) -> str:
        if tag.word == "weight":
            return weights[tag.rest or domain]
        return {"text": tag.rest, "name": name, "domain": domain}[tag.word]

    return "".join(map(value, block.tags))


def _tags(text: str) -> Iterator[_Tag]:
    """Cut a template into its text and its tags. A line that only opens or ends a block leaves no empty line."""
    for number, whole in enumerate(re.findall(r"[^\n]*\n|[^\n]+", text), 1):
        line = alone[1] if (alone := _BLOCK_LINE.fullmatch(whole)) else whole
        position, is_comment = 0, line.lstrip().startswith(("#", "//"))
        for found in _TAG.finditer(line):
            yield _Tag("text", line[position : found.start()], number)
            position = found.end()
            if found[0] == "<%%":
                yield _Tag("text", "<%", number)
                continue
            if not found["close"]:
                raise BadInputError(f"line {number}: `<%` has no `%>`; write `<%%` for a `<%` of your own")
            tag = _Tag(found["word"], found["rest"], number, is_comment)
            if tag.word not in _WORDS:
                raise tag.error(f"is unknown, and a weight is written `<% weight web %>`; {suggest(tag.word, _WORDS)}")
            if tag.rest and tag.word in ("name", "domain", "end"):
                raise tag.error(f"takes nothing after `{tag.word}`")
            yield tag
        yield _Tag("text", line[position:], number)


def _blocks(tags: Iterator[_Tag]) -> list[_Block]:
    blocks = [_Block(None)]
    for tag in tags:
        opening = blocks[-1].opening
        if tag.word in ("each", "if"):
            if opening:
                raise tag.error(f"stands inside the block of line {opening.line}; end that one first with `<% end %>`")
            blocks.append(_Block(tag))
        elif tag.word == "end":
            if not opening:
                raise tag.error("has no `each` or `if` before it")
            blocks.append(_Block(None))
        else:
            blocks[-1].tags.append(tag)
    if opening := blocks[-1].opening:
        raise opening.error("has no `<% end %>`")
    return blocks


def _placed_by(block: _Block, domains: Sequence[str]) -> Sequence[str]:
    """The domains whose weights a block is sure to write. Raises BadInputError for one that could mislead."""
    opening, weights = block.opening, [tag for tag in block.tags if tag.word == "weight"]
    own = opening.rest if opening and not block.repeats else ""
    for tag in (*([opening] if opening and not block.repeats else ()), *(tag for tag in weights if tag.rest)):
        if tag.rest not in domains:
            raise tag.error(f"names no domain of the prior; {suggest(tag.rest, domains)}")
    for tag in block.tags:
        if not opening and tag.word in ("weight", "domain") and not tag.rest:
            raise tag.error("belongs inside `<% each %>` or `<% if ... %>`; elsewhere, write as in `<% weight web %>`")
        if opening and tag.word == "weight" and tag.rest not in ("", own):
            raise tag.error(f"stands inside the block of line {opening.line}, which is not about that domain alone")
    written = [tag for tag in weights if not tag.is_in_comment]
    if not (opening and block.repeats):
        return [tag.rest or own for tag in written]
    if weights and not any(tag.word == "domain" for tag in block.tags):
        raise opening.error("skips domains without weight, so it needs `<% domain %>` to say whose each weight is")
    return domains if written else []
