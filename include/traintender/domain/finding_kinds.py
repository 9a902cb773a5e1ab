"""Every kind of finding, with its title, its severity and what to do about it."""

from typing import NamedTuple

from traintender.core.findings import EngineFinding, FindingKind, KindDetails


class EvalFinding(FindingKind):
    """The kinds of the pipeline `evals`."""

    EVAL_DROP = KindDetails(
        "Eval drop",
        "critical",
        "Check that the right checkpoint was evaluated, then inspect the training around that step.",
    )
    EVAL_DECLINE = KindDetails(
        "Eval decline", "warning", "Compare the curve with its best stretch, and consider an earlier checkpoint."
    )
    EVAL_JUMP = KindDetails(
        "Eval jump", "warning", "Check for test data in the training set, and for a change in how the task is scored."
    )
    EVAL_BEHIND = KindDetails(
        "Eval behind", "warning", "Compare the run's settings and data with those of its reference."
    )
    EVAL_IDENTICAL = KindDetails("Eval identical", "warning", "Check which model each of the two runs evaluated.")
    EVAL_NOT_FINITE = KindDetails(
        "Eval not finite", "critical", "Check the checkpoint's weights, and the precision in which it was evaluated."
    )
    EVALS_UNWATCHED = KindDetails(
        "Evals unwatched", "info", "Give the source `higher_is_better` for at least one metric."
    )
    MIXED_RUNS = KindDetails(
        "Mixed runs", "warning", "Tell the runs apart with `{run}` in `path`, or set `same_model` if they are one."
    )
    MIXED_SETTINGS = KindDetails("Mixed settings", "warning", "Give each eval setting a source of its own.")
    REFERENCE_UNUSABLE = KindDetails(
        "Reference unusable",
        "warning",
        "Check the name in `reference`. Both runs need a batch size, and a task and a range of tokens in common.",
    )
    TOKENS_DISAGREE = KindDetails(
        "Tokens disagree", "warning", "Check the source's batch size, ramp-up and sequence length."
    )
    UNLIKE_NAMES = KindDetails(
        "Unlike names", "warning", "Tell the runs apart with `{run}` in `path`, or set `same_model` if they are one."
    )


class BenchmarkFinding(FindingKind):
    """The kinds of the pipeline `io_benchmarks`."""

    AU_BELOW_THRESHOLD = KindDetails(
        "Accelerator utilisation below threshold",
        "warning",
        "The storage cannot feed this many accelerators. Tune it, or benchmark fewer.",
    )
    CACHING_SUSPECTED = KindDetails(
        "Caching suspected", "warning", "Repeat the run with more data than the hosts' memory holds."
    )
    HOSTS_AMBIGUOUS = KindDetails(
        "Hosts ambiguous", "info", "Say with `host_folders` whether sibling folders are the hosts of one run."
    )
    OUTLIER_RUN = KindDetails(
        "Outlier run", "warning", "Check what else used the storage during that run, and repeat it."
    )
    RANKS_MISSING = KindDetails("Ranks missing", "info", "Copy the files of every rank into the run's folder.")
    RUN_UNFINISHED = KindDetails(
        "Run unfinished", "warning", "Check the benchmark's job. If it died, remove its folder."
    )
    SETUP_UNKNOWN = KindDetails(
        "Setup unknown",
        "warning",
        "Copy each run's `config.yaml` along with its results, or give unlike runs sources of their own.",
    )
    THROUGHPUT_DROP = KindDetails(
        "Throughput drop", "warning", "Check what changed in the storage or the clients before the first slow run."
    )
    ZERO_RESULT = KindDetails("Zero result", "warning", "Check that run's log, and remove the run if it failed.")


class ResponseFinding(FindingKind):
    """The kinds of the pipeline `responses`."""

    LENGTH_CAP = KindDetails(
        "Length cap", "warning", "Sample with a higher cap, or check the responses for repetition."
    )
    LENGTH_RUNAWAY = KindDetails(
        "Length runaway",
        "warning",
        "Read some responses from that step on for repetition or a missing end token, and check the reward.",
    )


class TrainingFinding(FindingKind):
    """The kinds of the pipeline `trainings`."""

    CRASHED = KindDetails(
        "Crashed", "critical", "Remove the cause that the message quotes, and resume from the checkpoint that it names."
    )
    INTERRUPTED = KindDetails(
        "Interrupted", "critical", "Submit the job again, or silence this if the run was ended on purpose."
    )
    DIVERGED = KindDetails("Diverged", "critical", "Resume the run from a checkpoint before the loss went wrong.")
    STALLED = KindDetails(
        "Stalled", "critical", "Check the training's job and its nodes. If it only logs seldom, raise `stall_after`."
    )
    LOSS_SPIKE = KindDetails(
        "Loss spike",
        "warning",
        "Check the data and the learning rate around that step, and consider resuming from before it.",
    )
    NOT_LEARNING = KindDetails(
        "Not learning",
        "warning",
        "Check the learning rate, the labels, and that the optimiser has the model's weights.",
    )
    SLOWDOWN = KindDetails("Slowdown", "warning", "Look for a slow node, a busy file system or a starved data loader.")
    EVALS_LAGGING = KindDetails(
        "Evals lagging",
        "warning",
        "Check the jobs that evaluate this run. If the evals are another run's, say so with `of`.",
    )
    DISK_FILLING = KindDetails(
        "Disk filling",
        "critical",
        "Make room on the file system. `traintender prunable` lists checkpoints that may go.",
    )
    DAMAGED_LOG = KindDetails(
        "Damaged log", "info", "Nothing, unless the lines are many. Then check the disk that holds the log."
    )


class PublishFinding(FindingKind):
    """The kinds of the pipeline `publish`."""

    ALIAS_BROKEN = KindDetails(
        "Alias broken", "critical", "Roll the alias back or promote another version, or restore the files from a copy."
    )
    APPROVAL_WAITING = KindDetails(
        "Approval waiting",
        "warning",
        "Approve or reject it under Required Actions in Airflow, or with `traintender models promote` or `reject`.",
    )
    CHECKPOINT_MISSING = KindDetails(
        "Checkpoint missing", "warning", "Put the training's best or final checkpoint back into its work directory."
    )
    CHECKPOINT_REFUSED = KindDetails(
        "Checkpoint refused",
        "warning",
        "Replace the checkpoint or, if a metric is the cause, change `best_by` or the gates. Either brings a new try.",
        means_undone=True,
    )
    CONFIG_MISSING = KindDetails(
        "Config missing", "warning", "Put exactly one config with the run's name into `configs`."
    )
    GATE_REVERSED = KindDetails(
        "Gate reversed", "warning", "Move the metric from `publish_minimum` to `publish_maximum`."
    )
    INDEX_OUTDATED = KindDetails(
        "Index outdated", "warning", "Mend what the message names, and `models.json` is rebuilt.", means_undone=True
    )
    MANIFEST_UNREADABLE = KindDetails(
        "Manifest unreadable",
        "critical",
        "Restore the manifest, or upgrade traintender if a later release wrote it.",
        means_undone=True,
    )
    PUBLISHED_DAMAGED = KindDetails(
        "Published damaged",
        "critical",
        "Delete the damaged file, or the manifest of one that is gone for good, and it is published again.",
        means_undone=True,
    )
    PUBLISHED_INCOMPLETE = KindDetails(
        "Published incomplete",
        "warning",
        "Delete the version's manifest, and it is published afresh with the file that it lacks.",
    )
    PUBLISHED_MISSING = KindDetails(
        "Published missing",
        "critical",
        "Restore the file from a copy, or give the version up with `traintender models withdraw`.",
    )


class MixtureFinding(FindingKind):
    """The kinds of the pipeline `mixtures`."""

    MIXTURE_FEW_RUNS = KindDetails("Mixture few runs", "info", "Train more of the study's configs.")
    MIXTURE_NO_RESULTS = KindDetails(
        "Mixture no results", "info", "Train the study's configs, or check where their results are written."
    )
    MIXTURE_POOR_FIT = KindDetails("Mixture poor fit", "warning", "Add proxy runs, or choose a less noisy `target`.")
    MIXTURE_RUNS_FAILED = KindDetails(
        "Mixture runs failed",
        "warning",
        "Check those proxy runs, and train them again if the mixture was not the cause.",
    )
    MIXTURE_RUNS_UNMATCHED = KindDetails(
        "Mixture runs unmatched",
        "warning",
        "Name each proxy run after its config, or list its mixture in `weights`. Its domains must be in the prior.",
    )


class LaunchFinding(FindingKind):
    """The kinds of the pipeline `launches`."""

    LAUNCH_FAILED = KindDetails(
        "Launch failed", "warning", "Mend what the command's output names, then ask again with `traintender relaunch`."
    )
    LAUNCH_UNKNOWN = KindDetails(
        "Launch outcome unknown",
        "warning",
        "Look for the job on your cluster. If it is not there, ask again with `traintender relaunch`.",
    )
    LAUNCH_OVERDUE = KindDetails(
        "Launch without a result",
        "warning",
        "Check the job's own log, and that its results belong to the run. `traintender relaunch` asks again.",
    )
    CHECKPOINT_ROTATED = KindDetails(
        "Checkpoint rotated away",
        "warning",
        "Let the trainer keep more checkpoints, or raise `every` or `max_waiting`.",
    )


class DagFinding(FindingKind):
    """The kinds that any of traintender's DAGs can have."""

    DAG_FAILED = KindDetails("DAG failed", "critical", "Read the log of the task that the message names.")
    WATCHER_DEAD = KindDetails(
        "Watcher dead", "critical", "Check that Airflow's components run, and that the DAG is not paused."
    )


class AlertFinding(FindingKind):
    """The kinds about routes and silences, which have `alerts` in place of a pipeline."""

    FILTER_NEVER_MATCHES = KindDetails(
        "Filter never matches", "warning", "Mend the route or silence at the key that the message names."
    )
    ROUTE_FAILING = KindDetails(
        "Route failing", "critical", "Check the route's URL, any variable in it, and its service."
    )
    ROUTE_STATE_UNREADABLE = KindDetails(
        "Route state unreadable",
        "critical",
        "Restore or delete the file that the message names. If a later release wrote it, upgrade traintender.",
    )
    SILENCE_UNREADABLE = KindDetails(
        "Silence unreadable", "warning", "Delete the file that the message names, and set the silence again."
    )


class FleetFinding(FindingKind):
    """The kinds that stop all work, which have `fleet` in place of a pipeline."""

    FLEET_INVALID = KindDetails("Fleet invalid", "critical", "Mend the fleet file where the message says.")
    OUTPUT_UNREACHABLE = KindDetails(
        "Output unreachable", "critical", "Mend the storage or the credentials of `output`."
    )


class KindGroup(NamedTuple):
    """A group of kinds, as the manual's index of findings lists it."""

    kinds: type[FindingKind]
    heading: str
    rules: str  # the page under docs/ that says when each is raised


GROUPS = (
    KindGroup(TrainingFinding, "Trainings", "trainings.md#findings"),
    KindGroup(EvalFinding, "Evals", "evals.md#findings"),
    KindGroup(BenchmarkFinding, "IO benchmarks", "io-benchmarks.md#findings"),
    KindGroup(ResponseFinding, "Responses", "responses.md#findings"),
    KindGroup(PublishFinding, "Publishing", "publishing.md#findings"),
    KindGroup(MixtureFinding, "Mixtures", "mixtures.md#findings"),
    KindGroup(LaunchFinding, "Launches", "launches.md#findings"),
    KindGroup(EngineFinding, "Any pipeline", "architecture.md#when-something-goes-wrong"),
    KindGroup(DagFinding, "Any DAG", "alerts.md#findings-about-traintender-itself"),
    KindGroup(AlertFinding, "Routes and silences", "alerts.md#findings-about-traintender-itself"),
    KindGroup(FleetFinding, "The whole fleet", "alerts.md#findings-about-traintender-itself"),
)
KINDS: dict[str, FindingKind] = {kind.key: kind for group in GROUPS for kind in group.kinds}


def details_of(kind: str) -> KindDetails:
    """What is declared about a stored finding's kind. One that only a later release knows gets its name as a title."""
    return KINDS[kind].value if kind in KINDS else KindDetails(kind.capitalize().replace("_", " "), "critical", "")
