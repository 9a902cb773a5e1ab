"""What became of the files that a piece of work read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from traintender.core.errors import BadInputError, OtherKindError
from traintender.core.locations import InputFile
from traintender.core.receipts import LeftOut
from traintender.core.storage.store import Store


class InputTracker:
    """Collects the files that a piece of work left out, and its remarks on the others."""

    def __init__(self) -> None:
        self.left_out: list[LeftOut] = []
        self.notes: list[str] = []

    def leave_out(self, file: InputFile, reason: str, *, unreadable: bool = False) -> None:
        self.left_out.append(LeftOut(path=file.path, reason=reason, unreadable=unreadable))

    def note(self, text: str) -> None:
        self.notes.append(text)

    def modified_at(self, file: InputFile) -> float:
        """When a file was last written, in seconds since 1970. With no earlier pass to go by, that is what it says."""
        return file.entry.modified

    @contextmanager
    def reading(self, file: InputFile) -> Iterator[None]:
        """Leave a file out and go on, if the block finds fault with it or finds it to be of another kind."""
        try:
            yield
        except BadInputError as error:
            self.leave_out(file, str(error), unreadable=True)
        except OtherKindError as error:
            self.leave_out(file, str(error))

    def nothing_usable(self, wanted: str, where: Store) -> BadInputError:
        """The error for work that has no result to write."""
        message = f"found no usable {wanted} in {where.address}"
        if self.left_out:
            first = max(self.left_out, key=lambda item: item.unreadable)
            message += f" ({first.path}: {first.reason})"
        return BadInputError(message)


class _Addressed(Protocol):
    """A file or a store, which a message can name."""

    @property
    def address(self) -> str: ...


@contextmanager
def blaming(file: _Addressed) -> Iterator[None]:
    """Put the address of a file or folder in front of what the block finds wrong with it."""
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"{file.address}: {error}") from error
