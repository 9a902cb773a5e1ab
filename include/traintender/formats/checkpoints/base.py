"""What a format of checkpoint must say: where its checkpoints are, whether one is whole, and what it holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar

from traintender.domain.checkpoints import Checkpoint, CheckpointNotes, SavedModel, TrainersChoice
from traintender.domain.reports.trainings import FinishedTraining, LaunchReport
from traintender.domain.runs import Plan, WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.naming import COPY_SECONDS
from traintender.formats.checkpoints.packing import PackedModel


class NoModelError(Exception):
    """A checkpoint or a work directory holds no model that can be published. The message says why."""


@dataclass(frozen=True)
class Weights:
    """A model whose tensors were read and found sound."""

    tensor_digest: str
    pack: Callable[[], PackedModel]  # writes what is published of it
    names_its_launch: bool = False  # its own metadata say which launch saved it
    left_out: Sequence[str] = ()  # files and keys of the model's that are not published
    # The first release identified a model folder by its main weights alone.
    digest_in_first_release: str | None = None

    @property
    def digests(self) -> list[str]:
        """Every digest under which these weights may have been published."""
        return list(dict.fromkeys(filter(None, (self.tensor_digest, self.digest_in_first_release))))


class CheckpointFormat(ABC):
    """A kind of checkpoint. Its module imports nothing heavy until `load`, since every scan of a source uses it."""

    name: ClassVar[str]
    # Paths in a work directory, as regular expressions.
    checkpoint_files: ClassVar[Sequence[str]]  # all that checkpoints consist of
    model_files: ClassVar[Sequence[str]] = ()  # those that models are made of
    progress_files: ClassVar[Sequence[str]] = ()  # those besides logs that `saved_by`, `last` and `plan_in` go by
    # Whether a published version is of one launch, so that another launch's equal weights are another version.
    is_tied_to_launch: ClassVar[bool] = False
    how_to_export: ClassVar[str] = ""  # what to do with a checkpoint of a format that cannot be published
    has_notes: ClassVar[bool] = False  # `notes_in` is worth calling
    may_be_a_part: ClassVar[bool] = False  # a loop may save several at once, such as a generator and a discriminator

    @abstractmethod
    def find(self, work_dir: WorkDir) -> list[Checkpoint]:
        """Every checkpoint in a work directory, whole or not, in the order of their positions. Opens no file."""

    @abstractmethod
    def is_whole(self, checkpoint: Checkpoint) -> bool | None:
        """Whether a checkpoint was written to its end, or None if that cannot be told. Reads a few bytes at most."""

    def found_in(self, work_dir: WorkDir) -> list[Checkpoint]:
        """What `find` gives, which is worked out only once for a work directory."""
        if self.name not in work_dir.found_checkpoints:
            work_dir.found_checkpoints[self.name] = self.find(work_dir)
        return list(work_dir.found_checkpoints[self.name])

    def saved_by(self, work_dir: WorkDir, last_step: int) -> list[Checkpoint]:
        """The regular saves of the training whose log ends at this step, in the order of their positions."""
        return self.found_in(work_dir)

    def last(self, work_dir: WorkDir, last_step: int) -> Checkpoint | None:
        """The checkpoint that this training saved last."""
        return next(reversed(self.saved_by(work_dir, last_step)), None)

    def plan_in(self, checkpoint: Checkpoint) -> Plan | None:
        """The plan that a checkpoint's own metadata state."""
        return None

    def notes_in(self, checkpoint: Checkpoint) -> CheckpointNotes:
        """What a whole checkpoint's own metadata say of its step and of the best checkpoint."""
        return CheckpointNotes(step=None, best=None, metric=None)

    def holds_a_model(self, checkpoint: Checkpoint) -> bool:
        """False for what is saved beside a model, such as an optimizer in a file of its own."""
        return True

    def chosen_by_trainer(
        self, checkpoints: Sequence[Checkpoint], notes: Mapping[str, CheckpointNotes], logged_best: int | None
    ) -> list[TrainersChoice]:
        """The checkpoints that a trainer kept as its best, the likeliest first. `logged_best` is its log's word."""
        return []

    def may_be_saved_by(
        self, work_dir: WorkDir, checkpoint: Checkpoint, launch: LaunchReport, later: Sequence[LaunchReport]
    ) -> bool:
        """False if a checkpoint is shown not to be of this launch, which `later` ones followed.

        Unless its format records more, that is one which the launch came past, and which is older than the launch.
        """
        if launch.began_at is None or checkpoint.saved_at is None or (checkpoint.position or 0) <= (launch.first or 0):
            return True
        # The trainer's clock may be wrong, and a copy's times are, so it must be older by both.
        began_at = min(launch.began_at.timestamp(), work_dir.files[launch.log].entry.modified - launch.seconds)
        return checkpoint.saved_at > began_at - COPY_SECONDS

    def final_model(
        self, work_dir: WorkDir, launch: LaunchReport, training: FinishedTraining, later: Sequence[LaunchReport]
    ) -> SavedModel | None:
        """The model with which a launch finished its training, despite `later` launches. Raises NoModelError.

        None means that the format has no rule of its own, and leaves the choice to the inventory.
        """
        return None

    def copy_of_best(self, work_dir: WorkDir, launch: LaunchReport, training: FinishedTraining) -> SavedModel | None:
        """A model outside the checkpoints that stands in for the best one. It has a position if it surely is that."""
        return None

    def model_in(self, work_dir: WorkDir, checkpoint: Checkpoint) -> SavedModel:
        """The model in one of this format's checkpoints, with no `results`. Raises NoModelError."""
        raise self.unpublishable(work_dir.address)

    def load(self, model: SavedModel, settings: TrainingSettings, scratch: ExitStack) -> Weights:
        """Read and check a model's tensors, and run no code of its own. Raises BadInputError for an unfit one.

        The result is of use until `scratch` closes.
        """
        raise self.unpublishable(model.address)

    def unpublishable(self, address: str) -> NoModelError:
        refusal = f"{address} holds checkpoints of the format `{self.name}`, which cannot be published"
        return NoModelError(f"{refusal}; {self.how_to_export}" if self.how_to_export else refusal)
