"""Why a launch ended: the first cause, not its echoes, and nothing that the run survived."""

import json

import pytest

from tests.console_logs import MEGATRON_START, entries_of, launches_of, megatron_step, told_by, traceback
from traintender.formats.logs.console import ConsoleLog

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
WATCHDOG = (
    "[rank1]:[E301 10:10:00.1 ProcessGroupNCCL.cpp:694] [Rank 1] Watchdog caught collective operation timeout:"
    " WorkNCCL(SeqNum=8, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.\n"
)
LOST_PEER = traceback("RuntimeError: [gloo/pair.cc:534] Connection closed by peer [10.0.0.2]:4242", "[rank0]: ")
SIGTERM = "W0301 10:00:00.1 7 api.py:719] Received 15 death signal, shutting down workers\n" + traceback(
    "torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 15"
)
BANNER = "W0301 10:00:00.1 7 run.py:803] Setting OMP_NUM_THREADS environment variable for each process to be 1\n"
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0. Some of the step tasks have been OOM Killed.\n"
CHAIN = "\nDuring handling of the above exception, another exception occurred:\n\n"
NOISE = "saving the tokenizer\n"


def slurm(reason=""):
    return f"slurmstepd: error: *** JOB 5 ON n01 CANCELLED AT 2026-03-01T11:00:00{reason and ' DUE TO '}{reason} ***\n"


def torchrun(exit_code, rank=3, quoted="To enable traceback see: the manual"):
    return (
        f"E0301 10:00:01.0 7 api.py:986] failed (exitcode: {exit_code}) local_rank: {rank} (pid: 9) of binary: python\n"
        + traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", file="/env/bin/torchrun")
        + "=====\nFailures:\n[1]:\n  host      : n09\n  rank      : 6 (local_rank: 6)\n"
        + f"Root Cause (first observed failure):\n[0]:\n  host      : n07\n  rank      : {rank} (local_rank: {rank})\n"
        + f"  exitcode  : {exit_code} (pid: 9)\n  traceback : {quoted}\n=====\n"
    )


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (OOM, "out_of_memory"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "out_of_memory"),
        ("MemoryError", "out_of_memory"),
        ("OSError: [Errno 28] No space left on device", "disk_full"),
        (
            "RuntimeError: [enforce fail] . PytorchStreamWriter failed writing file data/1: file write failed",
            "disk_full",
        ),
        ("RuntimeError: [gloo] Timed out waiting 1800000ms for recv operation to complete", "collective_timeout"),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "hardware_error"),
        ("RuntimeError: CUDA error: device-side assert triggered", "exception"),
        ("RuntimeError: PytorchStreamReader failed reading zip archive", "exception"),
        ("StopIteration", "exception"),
        ("bdb.BdbQuit", "exception"),
        ("struct.error: unpack requires a buffer of 4 bytes", "exception"),
        ("KeyboardInterrupt", "cancelled"),
    ],
)
def test_an_uncaught_error_is_the_cause(error, kind):
    failed = told_by(NOISE + traceback(error, "[rank4]: ") + "Done.\n").failed
    assert failed.cause.kind == kind
    assert failed.cause.message == error
    assert failed.is_certain
    assert (failed.cause.line, failed.cause.rank) == (7, 4)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (slurm("TIME LIMIT"), "time_limit"),
        (slurm("PREEMPTION"), "preempted"),
        (slurm("JOB REQUEUE"), "preempted"),
        (slurm("NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"), "node_failure"),
        (slurm("TASK FAILURE"), "exception"),
        (slurm(), "cancelled"),
        (slurm("TIME LIMIT").replace("slurmstepd:", "[2026-03-01T11:00:00.123]"), "time_limit"),
        (OOM_KILL, "out_of_memory"),
    ],
)
@pytest.mark.parametrize("torn", ["", "step 902 | loss 3.", " 45%|██  | 9/20 [00:01<00:02]"])
def test_slurms_line_is_found_even_when_glued_to_a_torn_one(line, kind, torn):
    cause = told_by(NOISE + torn + line).cause
    assert (cause.kind, cause.message, cause.line) == (kind, line.strip(), 2)


FIRST_CAUSES = {
    "timeouts follow an error": (traceback(OOM, "[rank3]: ") + WATCHDOG + torchrun(-6, 1), "out_of_memory", "CUDA"),
    "errors follow a timeout": (WATCHDOG + traceback("ValueError: x") + torchrun(-6), "collective_timeout", "Watchdog"),
    "task failure": (traceback("KeyError: 1") + torchrun(1) + slurm("TASK FAILURE"), "exception", "KeyError"),
    "a crashed job hangs on": (traceback("KeyError: 1") + slurm("TIME LIMIT"), "exception", "KeyError"),
    "srun ends the other nodes": (torchrun(1) + slurm() + SIGTERM, "exception", "exitcode: 1"),
    "tracebacks after the limit": (slurm("TIME LIMIT") + SIGTERM + traceback("OSError: x"), "time_limit", "DUE TO"),
    "the signal before its reason": (SIGTERM + slurm("PREEMPTION"), "preempted", "DUE TO"),
    "a plain SIGTERM": (SIGTERM + LOST_PEER, "cancelled", "death signal"),
    "a worker got SIGTERM": (torchrun(-15), "cancelled", "exitcode: -15"),
    "a peer is missed first": (LOST_PEER + traceback(OOM, "[rank3]: "), "out_of_memory", "CUDA"),
    "a peer was killed": (LOST_PEER + torchrun(-9), "exception", "exitcode: -9"),
    "the OOM killer explains a kill": (torchrun(-9) + OOM_KILL, "out_of_memory", "oom_kill"),
    "and a worker's death": (
        traceback("RuntimeError: DataLoader worker (pid 3) is killed by signal: Killed. ") + OOM_KILL,
        "out_of_memory",
        "oom_kill",
    ),
    "a node explains a timeout": (WATCHDOG + slurm("NODE FAILURE"), "node_failure", "DUE TO"),
    "the shell": ("job.sh: line 9: 4242 Segmentation fault      (core dumped) python x.py\n", "exception", "fault"),
    "an abort": ("  what():  CUDA error: uncorrectable NVLink error detected\n" + torchrun(-6), "hardware_error", "NV"),
    "a chain names the disk": (
        traceback("OSError: [Errno 28] No space left on device", outermost="save") + CHAIN + traceback("ValueError: x"),
        "disk_full",
        "Errno 28",
    ),
    "a chain ends in its error": (
        traceback("KeyError: 1", outermost="get") + CHAIN + traceback("ValueError: no such model"),
        "exception",
        "no such model",
    ),
    "a wrapped error": (
        traceback("RuntimeError: Caught RuntimeError in replica 0 on device 0.")
        + "Original "
        + traceback(OOM, outermost="_worker"),
        "out_of_memory",
        "CUDA",
    ),
    "Ray's driver": (
        traceback("ray.exceptions.RayTaskError(ValueError): ray::main_task() (pid=5)")
        + "  File x\nValueError: empty\n",
        "exception",
        "ValueError: empty",
    ),
    "a hidden rank": (
        torchrun(1, quoted=f'Traceback (most recent call last):\n    File "x.py", line 1, in f\n      g()\n  {OOM}'),
        "out_of_memory",
        "CUDA",
    ),
    "a logged error that was fatal": (
        "ERROR boom\n" + traceback(OOM, outermost="f") + torchrun(1),
        "out_of_memory",
        "",
    ),
    "the script's own error": (traceback("ImportError: x") + traceback(OOM, "3: "), "out_of_memory", "CUDA"),
    "Hydra": (
        "Error executing job with overrides: []\n" + traceback(OOM, outermost="main") + "\nSet HYDRA_FULL_ERROR=1\n",
        "out_of_memory",
        "CUDA",
    ),
    "Lightning's Ctrl-C": ("\nDetected KeyboardInterrupt, attempting graceful shutdown ...\n", "cancelled", "Detected"),
}


@pytest.mark.parametrize(("log", "kind", "quoted"), FIRST_CAUSES.values(), ids=FIRST_CAUSES)
@pytest.mark.parametrize("before", ["", MEGATRON_START + megatron_step(1)], ids=["alone", "after steps"])
def test_the_first_cause_is_named_and_not_its_echoes(before, log, kind, quoted):
    failed = told_by(before + log).failed
    assert failed.cause.kind == kind
    assert failed.is_certain
    assert quoted in failed.cause.message


def test_the_tracebacks_of_ranks_that_write_at_once_are_told_apart():
    caught, fatal = traceback("KeyError: 1", "[rank1]: ", "load"), traceback(OOM, "[rank2]: ")
    cause = told_by("".join(map("".join, zip(caught.splitlines(True), fatal.splitlines(True), strict=True)))).cause
    assert (cause.message, cause.rank, cause.line) == (OOM, 2, 12)


@pytest.mark.parametrize(
    ("log", "rank", "node"),
    [
        (traceback(OOM, "[rank3]: ") + torchrun(1), 3, "n07"),
        (traceback(OOM, "[rank5]: ") + torchrun(1), 5, None),
        (torchrun(-11), 3, "n07"),
        (
            traceback(OOM, "9: [rank9]: ") + "srun: error: n1: task 2: Aborted\nsrun: error: n3: tasks 8-11: Killed\n",
            9,
            "n3",
        ),
        (traceback(OOM, "worker-2: [rank17]: "), 17, "worker-2"),
        (traceback(OOM, "[rank1]:[rank9]: "), 9, None),
        (" 5%|█ | 1/20 [00:01<00:19]" + traceback(OOM, "[rank2]: "), 2, None),
        (OOM_KILL + "srun: error: n4: task 0: Out Of Memory\n", None, "n4"),
        ("srun: error: Node failure on n12\n" + slurm("NODE FAILURE"), None, "n12"),
        (slurm("TIME LIMIT") + "srun: error: n1: task 0: Terminated\n", None, None),
    ],
)
def test_the_rank_and_the_node_are_those_of_the_cause(log, rank, node):
    cause = told_by(log).cause
    assert (cause.rank, cause.node) == (rank, node)


@pytest.mark.parametrize(
    "log",
    [
        "x.py:3: UserWarning: Failed to import a plugin due to: ImportError('peft>=0.17 is required')\n",
        'Error.  nthreads cannot be larger than environment variable "NUMEXPR_MAX_THREADS" (64)\n',
        "WARNING: CUDA out of memory, trying a smaller batch\n",
        "RuntimeError: a line that a model generated\nKilled 3 idle workers\n",
        "slurmstepd: error: couldn't chdir to `/x': going to /tmp instead\n",
        "Exception ignored in: <function _close at 0x7f>\n" + traceback("AssertionError: x", outermost="_close"),
        "--- Logging error ---\n" + traceback("OSError: [Errno 116] Stale file handle", outermost="emit"),
        traceback("AttributeError: x", outermost="__del__"),
        "['Traceback (most recent call last):\\n', 'ValueError: x\\n']\n",
    ],
)
def test_harmless_lines_say_nothing(log):
    assert entries_of(log) == []


@pytest.mark.parametrize(
    "log",
    [
        traceback("ValueError: x", outermost="fetch") + NOISE,
        "2026-03-01 10:00:00 ERROR could not upload\n" + traceback("ValueError: x", outermost="upload"),
        "Exception in thread Thread-1:\n" + traceback("ValueError: x", outermost="_bootstrap_inner"),
        traceback("ValueError: x", "\x1b[36m(TaskRunner pid=77)\x1b[0m "),
        traceback("ValueError: x", file="/home/me/.local/bin/wandb"),
        traceback("ValueError: x", file="<string>") + NOISE,
    ],
)
def test_an_error_that_may_have_been_survived_is_not_certain(log):
    failed = told_by(log).failed
    assert failed.cause.message == "ValueError: x"
    assert not failed.is_certain
    assert told_by(log + slurm("TIME LIMIT")).cause.kind == "time_limit"


def test_a_traceback_that_is_the_last_thing_in_the_file_is_certain():
    assert told_by(NOISE + traceback("ValueError: x", outermost="main") + "\n\n").failed.is_certain


@pytest.mark.parametrize("sequel", [megatron_step(2), "[after training is done] datetime: 2026-03-01 11:00:00\n"])
@pytest.mark.parametrize("error", [traceback(OOM), WATCHDOG, "srun: error: n1: task 0: Exited with exit code 1\n"])
def test_an_error_that_the_run_trains_past_is_no_ending(error, sequel):
    assert told_by(megatron_step(1) + error + sequel).failed is None


def test_a_survived_error_does_not_hide_the_later_cause():
    log = megatron_step(1) + traceback("KeyError: 1") + megatron_step(2) + traceback(OOM)
    assert told_by(log).cause.message == OOM


def test_a_step_that_was_under_way_does_not_undo_a_death():
    assert told_by(megatron_step(1) + traceback(OOM) + megatron_step(2) + torchrun(1)).cause.message == OOM
    assert told_by(megatron_step(1) + slurm("TIME LIMIT") + megatron_step(2)).cause.kind == "time_limit"


def test_a_requeued_job_drops_the_earlier_cause_at_its_banner():
    first, second = launches_of(BANNER + slurm("PREEMPTION") + SIGTERM + BANNER + BANNER + NOISE)
    assert (first.cause.kind, second.failed) == ("preempted", None)


@pytest.mark.parametrize("death", [traceback("KeyError: 1"), slurm("PREEMPTION") + SIGTERM])
def test_a_crash_long_after_an_earlier_death_is_another_launchs(death):
    first, second = launches_of(death + NOISE * 600 + traceback(OOM))
    assert (first.cause, second.cause.message) == (told_by(death).cause, OOM)


def test_another_ranks_error_is_an_echo_however_late():
    assert told_by(traceback(OOM, "[rank1]: ") + NOISE * 600 + traceback("KeyError: 1", "[rank2]: ")).cause.rank == 1


def test_a_job_that_slurm_ends_twice_was_launched_twice():
    launches = launches_of(slurm("PREEMPTION") + NOISE + slurm("TIME LIMIT"))
    assert [told.cause.kind for told in launches] == ["preempted", "time_limit"]


def test_nothing_of_the_log_is_stored_but_one_masked_line():
    secret = "hf_" + "aB3" * 11
    log = f"export PASSWORD=hunter2\nmy-prompt {secret}\n" + traceback(f"OSError: bad token {secret} " + "word " * 900)
    parser = ConsoleLog().new_parser("job.err", None)
    parser.parse(f'{log}Traceback (most recent call last):\n  File "/private/x.py", line 1, in f\n'.encode())
    stored = json.dumps(parser.model_dump(mode="json"))
    assert not any(text in stored for text in (secret, "hunter2", "my-prompt", "/private", "/code"))
    message = told_by(log).cause.message
    assert (message[:28], len(message)) == ("OSError: bad token *** word ", 200)
