"""Turns a run's files into its figures, histograms and findings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from traintender.core.errors import BadInputError
from traintender.core.findings import EngineFinding, FindingDraft
from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile
from traintender.core.names import counted, safe_name
from traintender.domain.finding_kinds import ResponseFinding
from traintender.responses.histogram import draw
from traintender.responses.lengths import LengthCollector, LengthGroups
from traintender.responses.measure import FileLengths
from traintender.responses.runaway import find_runaway
from traintender.responses.settings import ResponseSettings

_MOST_HISTOGRAMS = 200  # more means that `topic_field` names something like an id


@dataclass(frozen=True)
class RunLengths:
    """The lengths of a run's responses in each grouping, with what is wrong with them."""

    groups: LengthGroups
    reasoning_withheld: int
    skipped: dict[str, int]
    findings: list[FindingDraft]

    @property
    def headline(self) -> str:
        """One line on how many responses there are, and how long."""
        skipped = f"; {counted(sum(self.skipped.values()), 'row')} skipped" if self.skipped else ""
        responses = counted(len(self.groups.overall.tokens), "response")
        if by_step := self.groups.by_step:
            step = max(by_step)
            mean = f"mean {by_step[step].tokens.mean():,.1f} tokens at step {step:,}"
            return f"{responses} of {counted(len(by_step), 'checkpoint')}, {mean}{skipped}"
        return f"{responses}, mean {self.groups.overall.tokens.mean():,.1f} tokens{skipped}"

    def histograms(self) -> Iterator[tuple[str, str, bytes]]:
        """Draw the largest topics' histograms, and yield each one's topic, file name and picture."""
        by_topic = self.groups.by_topic
        for topic in sorted(by_topic, key=lambda topic: -len(by_topic[topic].tokens))[:_MOST_HISTOGRAMS]:
            yield topic, f"{safe_name(topic)}_histogram.png", draw(topic, by_topic[topic].tokens)


def collect_lengths(
    files: Sequence[InputFile],
    settings: ResponseSettings,
    lengths_of: Callable[[InputFile], FileLengths],
    tracker: InputTracker,
) -> RunLengths:
    """Collect and group the lengths of all of a run's files."""
    lengths, findings = LengthCollector(settings.max_tokens), []
    absent: dict[str, str] | None = None  # from every file: one file without topics is no misspelt field
    has_ids = False
    for file in files:
        with tracker.reading(file):
            measured = lengths_of(file)
            lengths.add(measured, file.match.step)
            has_ids = has_ids or any(isinstance(prompt, str) for prompt in measured.prompts)
            if absent is None:
                absent = {name: f"{file.address}: {message}" for name, message in measured.absent.items()}
            absent = {name: message for name, message in absent.items() if name in measured.absent}
            if measured.first_damage:
                message = f"{file.address}: {measured.first_damage}"
                findings.append(FindingDraft(EngineFinding.UNREADABLE_FILE, message, file.path))
    if lengths.is_empty:
        raise tracker.nothing_usable("responses", files[0].store)
    if absent:
        raise BadInputError(next(iter(absent.values())))
    if not has_ids:
        tracker.note("no row has an id, so each row is a prompt of its own; `id_field` names another field")
    if withheld := lengths.reasoning_withheld:
        tracker.note(
            f"the lengths lack the reasoning of {counted(withheld, 'response')}: neither text nor count is given"
        )
    groups = lengths.groups(settings.ks)
    findings += _cut_off(groups, settings.cap_share)
    findings += find_runaway(groups.comparable_by_step, settings.runaway_factor)
    if not settings.topic_field:
        groups = replace(groups, by_topic={})
    return RunLengths(groups, withheld, dict(lengths.skipped), findings)


def _cut_off(groups: LengthGroups, limit: float) -> list[FindingDraft]:
    """The finding about too many responses at the cap. Of a run's checkpoints, the latest is judged."""
    step = max(groups.by_step, default=None)
    share = (groups.overall if step is None else groups.by_step[step]).cap_share
    if share is None or share <= limit:
        return []
    responses = "the responses" if step is None else f"the responses of step {step:,}"
    message = f"{share:.1%} of {responses} were cut off at the length cap, so their true lengths are greater"
    return [FindingDraft(ResponseFinding.LENGTH_CAP, message, step=step)]
