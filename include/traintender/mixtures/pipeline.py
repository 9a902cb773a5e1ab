"""One job for each mixture study."""

from traintender.core.jobs import FoundJob, Pipeline, Result, Source, Work
from traintender.domain.finding_kinds import MixtureFinding
from traintender.mixtures.inputs import study_job
from traintender.mixtures.settings import MixtureSettings


def find(source: Source[MixtureSettings]) -> list[FoundJob]:
    """Find a study's one job, with the reports and the files that it reads."""
    return [study_job(source)]


def do(work: Work[MixtureSettings]) -> Result:
    """Take a study one turn further."""
    from traintender.mixtures.gaussian_process import on_one_thread
    from traintender.mixtures.study import advance_study

    with on_one_thread():
        return advance_study(work)


MIXTURES = Pipeline(
    "mixtures", 1, "prior", find, do, MixtureFinding, irrelevant=frozenset({"on_config"}), batch_size=10, revision=1
)
