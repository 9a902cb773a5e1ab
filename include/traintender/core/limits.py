"""Bounds on inputs, far above real use, so that a stray file is refused before it exhausts a worker."""

from traintender.core.errors import BadInputError

MB = 1_000_000

LARGEST_FILE = 100 * MB  # of those that are read whole
LARGEST_GROWING_LOG = 10_000 * MB  # a first read must end within a task's timeout
LARGEST_SNAPSHOT_LOG = 1000 * MB
LONGEST_LOG_LINE = 10 * MB
LARGEST_EVENT = 4 * MB  # a larger record of an event file is an image or a graph, and is skipped
LARGEST_TABLE = 50 * MB  # a CSV file
MOST_TABLE_ROWS, MOST_TABLE_COLUMNS = 500_000, 20_000
MOST_TABLE_CELLS, MOST_FILLED_CELLS = 16_000_000, 4_000_000  # an empty cell costs an eighth of a filled one
MOST_TABLE_STEPS = 100_000  # with scores, in a table of evals
MOST_CURVE_POINTS = 750_000  # those steps times its metrics; each takes up to 1 kB to read and check
LARGEST_YAML = 1 * MB
LARGEST_DUMPED_CONFIG = 20 * MB  # Lightning dumps whole models among its hyperparameters
MOST_YAML_VALUES = 100_000
DEEPEST_YAML = 30
LONGEST_ROW = 64 << 20  # characters
LONGEST_RESPONSE = 2 * MB  # in UTF-8; a tokenizer needs hundreds of bytes for each token
MOST_ROWS = 10_000_000
MOST_INFLATION = 200  # of gzip; text shrinks about fivefold, and gzip can reach a thousand


def require_few_enough(count: int, limit: int, things: str) -> None:
    """Raise BadInputError for a file that has more of some things than the limit."""
    if count > limit:
        raise BadInputError(f"it has more than {limit:,} {things}, which is the limit; export only what is needed")


def require_at_most(size: int, limit: int) -> None:
    """Raise BadInputError for a file that has more bytes than the limit."""
    if size > limit:
        raise BadInputError(f"it has {size / MB:,.1f} MB, and the limit for a file of its kind is {limit // MB:,} MB")
