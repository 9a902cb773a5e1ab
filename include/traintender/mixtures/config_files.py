"""The files of a study's configs. They derive from its rounds, and from the template that each round keeps."""

from collections.abc import Collection, Iterator, Sequence

from traintender.core.errors import BadInputError, UnavailableError
from traintender.core.jobs import Work
from traintender.mixtures.configs import ConfigTemplate
from traintender.mixtures.rounds import Round, load_record, round_folder
from traintender.mixtures.settings import MixtureSettings
from traintender.mixtures.user_template import TemplateText, UserTemplate

_TEMPLATE = "template.json"


def config_suffix(template: TemplateText | None) -> str:
    """How the names of configs end that are rendered from this template, or from none."""
    return template.suffix if template else ".yaml"


def config_file(one: Round, number: int, suffix: str) -> str:
    """The path of a config in its study's folder."""
    return f"{round_folder(one.number)}/n{number}{suffix}"


def write_configs(
    work: Work[MixtureSettings],
    rounds: Sequence[Round],
    template: TemplateText | None = None,
    following: Collection[int] = (),
) -> dict[int, str]:
    """Write the configs that are not as they should be, and return the suffix of each round's files.

    The rounds whose numbers are in `following` take `template` in place of the one that they have.
    """
    suffixes = {}
    for one in rounds:
        path = f"{round_folder(one.number)}/{_TEMPLATE}"
        kept = _kept_template(work, path)
        wanted = template if one.number in following else kept
        if wanted != kept:
            _forget_configs(work, one, config_suffix(kept))
            _keep_template(work, path, wanted)
        for file, content in _missing_configs(work, one, wanted, rewrite=wanted != kept):
            work.write(file, content)
        suffixes[one.number] = config_suffix(wanted)
    return suffixes


def _kept_template(work: Work[MixtureSettings], path: str) -> TemplateText | None:
    if (entry := work.job.folder.stat(path)) is None:
        return None
    work.outputs[path] = entry.version
    return load_record(TemplateText, work.job.folder, entry)


def _keep_template(work: Work[MixtureSettings], path: str, template: TemplateText | None) -> None:
    if template:
        work.write(path, template.encode())
    else:
        work.job.folder.delete(path)
        work.outputs.pop(path, None)


def _forget_configs(work: Work[MixtureSettings], one: Round, suffix: str) -> None:
    """Delete a round's configs before its template changes, so that no crash leaves some of the old one behind."""
    for number in one.numbers:
        if work.outputs.pop(path := config_file(one, number, suffix), None):
            work.job.folder.delete(path)


def _missing_configs(
    work: Work[MixtureSettings], one: Round, template: TemplateText | None, *, rewrite: bool
) -> Iterator[tuple[str, bytes]]:
    try:
        own = UserTemplate(template, one.domains, one.grid) if template else None
    except BadInputError as error:
        address = work.job.folder.address_of(f"{round_folder(one.number)}/{_TEMPLATE}")
        raise UnavailableError(f"{address} is damaged ({error}); restore it") from error
    default = ConfigTemplate(one.domains, one.valid, one.keys, one.grid)
    for number, mixture in zip(one.numbers, one.mixtures, strict=True):
        path = config_file(one, number, config_suffix(template))
        if rewrite or (path not in work.outputs and not work.keep(path)):
            yield path, own.render(mixture, f"n{number}") if own else default.render(mixture)
