"""Measures one file, into a record that is small enough to keep."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from traintender.core.documents import Record, section, whole_number
from traintender.core.errors import BadInputError, OtherKindError, suggest
from traintender.core.limits import LONGEST_RESPONSE, MB
from traintender.core.locations import InputFile
from traintender.responses import fields
from traintender.responses.samples import Sample, is_scored_only, samples_at
from traintender.responses.settings import ResponseSettings
from traintender.responses.stream import DamagedLine, rows
from traintender.responses.tokenizer import TokenCounter

NO_TOPIC = "(none)"

_BATCH_CHARACTERS = 1 << 19
_BATCH_TEXTS = 4096
_THINK, _END_THINK = "<think>", "</think>"
_HARNESS_FILE = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT[\d.-]+\.jsonl")


class FileLengths(Record):
    """The measurements of one file, as lists with one value for each response in the file's order."""

    prompts: list[str | int]  # an id, or for a row without one its position
    topics: list[int]  # positions in `topic_names`
    topic_names: list[str]
    tokens: list[int]  # of reasoning and answer together
    reasoning: list[int]
    at_cap: list[bool | None]  # by what the row itself says; None where it says nothing
    reasoning_withheld: int  # how many responses reasoned, with neither a text nor a count to show for it
    skipped: dict[str, int]
    first_damage: str | None
    absent: dict[str, str]  # for each named field that no row has, what to say about it


class _Response(NamedTuple):
    """One sampled text, with what its row says about it."""

    prompt: str | int
    topic: str
    text: str  # with any reasoning in tags
    reasoning: str  # given apart from the text
    reasoning_tokens: int  # as the API counted them
    cut_off: bool | None
    cap: int | None

    @property
    def answer(self) -> str | None:
        """What follows the reasoning in tags. None if the text has no such reasoning."""
        if _END_THINK in self.text:  # the prompt may hold the opening tag
            return self.text.rpartition(_END_THINK)[2].lstrip()
        return "" if self.text.lstrip().startswith(_THINK) else None


def measure(file: InputFile, settings: ResponseSettings, count: TokenCounter) -> FileLengths:
    """Count the tokens of each response in a file."""
    reader = _Reader(file, settings)
    prompts, topics, tokens, reasoning, at_cap = [], [], [], [], []
    names: dict[str, int] = {}
    prompts_open_tag = False
    for batch in _batches(reader.responses()):
        for response, (length, thought) in zip(batch, _lengths(batch, count), strict=True):
            prompts.append(response.prompt)
            topics.append(names.setdefault(response.topic, len(names)))
            tokens.append(length)
            reasoning.append(thought)
            at_cap.append(length >= response.cap if response.cut_off is None and response.cap else response.cut_off)
            prompts_open_tag |= _END_THINK in response.text and _THINK not in response.text
    if prompts_open_tag:  # then a response that was cut off while it reasoned has no tag at all
        cap = settings.max_tokens or math.inf
        cuts = [whole >= cap if cut is None else cut for whole, cut in zip(tokens, at_cap, strict=True)]
        reasoning = [part or (whole if cut else 0) for part, whole, cut in zip(reasoning, tokens, cuts, strict=True)]
    absent = reader.absent_fields(found_text=bool(tokens))
    return FileLengths(
        prompts=prompts,
        topics=topics,
        topic_names=list(names),
        tokens=tokens,
        reasoning=reasoning,
        at_cap=at_cap,
        reasoning_withheld=reader.reasoning_withheld,
        skipped=reader.skipped,
        first_damage=reader.first_damage,
        absent=absent,
    )


def _lengths(batch: Sequence[_Response], count: TokenCounter) -> Iterator[tuple[int, int]]:
    """Each response's tokens, and how many of them are reasoning. Tags count as reasoning."""
    answers = [one.answer for one in batch]
    of_answers = iter(count([answer for answer in answers if answer is not None]))
    of_reasoning = iter(count([one.reasoning for one in batch if one.reasoning]))
    for one, answer, length in zip(batch, answers, count([one.text for one in batch]), strict=True):
        in_tags = 0 if answer is None else max(length - next(of_answers), 0)
        # An API's own count stands in for reasoning that it does not show.
        apart = next(of_reasoning) if one.reasoning else 0 if in_tags else one.reasoning_tokens
        yield length + apart, in_tags + apart


def _batches(responses: Iterator[_Response]) -> Iterator[list[_Response]]:
    batch, characters = [], 0
    for response in responses:
        batch.append(response)
        characters += len(response.text) + len(response.reasoning)
        if characters >= _BATCH_CHARACTERS or len(batch) >= _BATCH_TEXTS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


class _Reader:
    """A reader of one file's responses, which counts the rows that it skips."""

    def __init__(self, file: InputFile, settings: ResponseSettings) -> None:
        self.skipped: Counter[str] = Counter()
        self.first_damage: str | None = None
        self.reasoning_withheld = 0
        self._file = file
        self._rows = self._scored_rows = 0
        self._text_field = settings.text_field
        self._text = fields.keys_of(settings.text_field)
        self._reasoning = fields.keys_of(settings.reasoning_field) if settings.reasoning_field else None
        self._id = fields.keys_of(settings.id_field) if settings.id_field else None
        self._topic = fields.keys_of(settings.topic_field) if settings.topic_field else None
        self._absent = {
            name: fields.keys_of(name)
            for name in (settings.text_field, settings.reasoning_field, settings.id_field, settings.topic_field)
            if name
        }
        self._first_row: dict[str, Any] | None = None
        self._filters: dict[tuple[str, str], object] = {}

    def responses(self) -> Iterator[_Response]:
        """Yield the file's responses in order."""
        for position, row in enumerate(rows(self._file)):
            if isinstance(row, DamagedLine):
                self.skipped["not valid JSON"] += 1
                self.first_damage = self.first_damage or f"{row.cause}; such lines are skipped"
            elif not isinstance(row, dict):
                self.skipped["not an object"] += 1
            else:
                try:
                    yield from self._of_row(position, row)
                except RecursionError:
                    raise BadInputError(f"row {position + 1} is nested too deeply") from None

    def _of_row(self, position: int, row: dict[str, Any]) -> Iterator[_Response]:
        self._first_row = self._first_row or row
        self._rows += 1
        if self._absent:
            self._absent = {name: keys for name, keys in self._absent.items() if not fields.lookup(row, keys)}
        prompt, cap = fields.label(row, self._id or ("id",)), None
        if "doc_id" in row and "resps" in row:  # lm-evaluation-harness
            if self._text[0] in ("resps", "filtered_resps") and is_scored_only(row):
                self._scored_rows += 1
                self.skipped[f"`{self._text_field}` is not text"] += 1
                return
            document = str(row["doc_id"])
            # Early versions name no filter, and there every repeat is another one's.
            name = row.get("filter", position)
            if self._filters.setdefault((document, str(row.get("doc_hash"))), name) != name:
                self.skipped["logged again for another filter"] += 1
                return
            arguments = section(section(section(row, "arguments"), "gen_args_0"), "arg_1")
            cap = whole_number(arguments.get("max_gen_toks", arguments.get("max_new_tokens")))
            if self._id in (None, ("doc_id",)):  # it restarts at 0 for each task
                task = _HARNESS_FILE.match(self._file.name)
                prompt = f"{task[1] if task else row.get('doc_hash', '')}\0{document}"
        topic = (self._topic and fields.label(row, self._topic)) or NO_TOPIC
        for sample in self._samples(position, row):
            yield _Response(
                position if prompt is None else prompt,
                topic,
                fields.without_lone_surrogates(sample.text or ""),
                fields.without_lone_surrogates(sample.reasoning or ""),
                sample.ending.reasoning_tokens,
                sample.ending.cut_off,
                cap,
            )

    def _samples(self, position: int, row: dict[str, Any]) -> Iterator[Sample]:
        """The samples of a row that can be measured."""
        found = samples_at(row, self._text)
        if self._reasoning and (thoughts := samples_at(row, self._reasoning)):
            found = found or [thought._replace(text=None) for thought in thoughts]
            if len(thoughts) != len(found):
                raise BadInputError(f"row {position + 1} has {len(found)} responses, and reasoning for {len(thoughts)}")
            found = [one._replace(reasoning=thought.text) for one, thought in zip(found, thoughts, strict=True)]
        if not found:
            self.skipped[f"`{self._text_field}` is missing or null"] += 1
        for sample in found:
            if sample.has_content:
                self._absent.pop(self._text_field, None)
            if not (sample.has_content or sample.ending.cut_off):
                self.skipped[f"`{self._text_field}` is not text"] += 1
            elif _is_too_long(sample.text) or _is_too_long(sample.reasoning):
                reason = f"longer than {LONGEST_RESPONSE // MB} MB"
                self.skipped[reason] += 1
                self.first_damage = self.first_damage or f"row {position + 1} has a response {reason}, which is skipped"
            else:
                is_unseen = sample.reasoning == "" or not sample.has_content
                self.reasoning_withheld += is_unseen and not sample.ending.reasoning_tokens
                yield sample

    def absent_fields(self, *, found_text: bool) -> dict[str, str]:
        """Say what is wrong with each named field that no row has."""
        if self._first_row is None:
            raise BadInputError(self.first_damage or "it holds no rows")
        if self._scored_rows == self._rows:
            raise OtherKindError("it holds log-likelihoods, as of a multiple-choice task, and no sampled text")
        offered = list(fields.paths(self._first_row))
        listed = f"its fields are: {', '.join(offered[:30])}{', ...' if len(offered) > 30 else ''}"
        absent = {}
        for name in self._absent:
            hint = suggest(name, offered)
            absent[name] = f"no row has a value at `{name}`; {f'{hint} ' if hint.endswith('?') else ''}{listed}"
        if not found_text:
            never = self.first_damage or f"`{self._text_field}` is never text; {listed}"
            raise BadInputError(absent.get(self._text_field, never))
        return absent


def _is_too_long(text: str | None) -> bool:
    if text is None or 4 * len(text) <= LONGEST_RESPONSE:
        return False
    return len(text) > LONGEST_RESPONSE or len(text.encode(errors="replace")) > LONGEST_RESPONSE
