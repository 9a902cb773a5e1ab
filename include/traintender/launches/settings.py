"""A source of the pipeline `launches`, which has no section of its own in the fleet file."""

from traintender.core.settings import Settings
from traintender.domain.launch_settings import OnCheckpoint, OnConfig
from traintender.domain.training_settings import TrainingSettings


class LaunchSource(Settings):
    """A trainings source that has `on_checkpoint`, or a study that has `on_config`."""

    launch: OnCheckpoint | OnConfig
    expects_results: bool
    training: TrainingSettings | None = None
    runs_at: str | None = None  # the training's `path`, by which the engine tells whether S3 is involved

    @classmethod
    def of_trainings(cls, settings: TrainingSettings, launch: OnCheckpoint) -> "LaunchSource":
        return cls(launch=launch, expects_results=bool(launch.results_within), training=settings, runs_at=settings.path)

    @classmethod
    def of_study(cls, launch: OnConfig, *, learns: bool) -> "LaunchSource":
        return cls(launch=launch, expects_results=learns and bool(launch.results_within))
