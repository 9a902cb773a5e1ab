"""Building blocks for the fleet file's sections."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from traintender.core.errors import suggest

FLEET_VARIABLE = "TRAINTENDER_FLEET"

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Settings(BaseModel):
    """The base of each section of the fleet file. It is frozen, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """Take a key without a value as not given, and answer an unknown key with the nearest known one."""
        if given is None:
            return {}
        if not isinstance(given, dict):
            raise ValueError(f"expected `key: value` lines, with keys such as `{next(iter(cls.model_fields))}`")
        for key in given:
            if key not in cls.model_fields:
                raise UnknownKeyError(str(key), f"unknown key; {suggest(str(key), cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}


class UnknownKeyError(ValueError):
    """A mistake at one key of a section, which carries that key so that the message can give its whole path."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def parse_duration(given: object) -> timedelta:
    """Read a length of time such as `2h`. Raises ValueError for anything else."""
    if isinstance(given, timedelta):
        return given
    if str(given) == "0":
        return timedelta()
    found = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?([smhdw])", str(given).strip())
    if found is None or (span := timedelta(**{_UNITS[found[2]]: float(found[1])})).days > 36500:
        raise ValueError("expected a number with a unit, such as 30s, 10m, 2h, 7d or 1w")
    return span


def parse_moment(given: object) -> datetime:
    """Read a date or a time, which is in UTC unless it has an offset. Raises ValueError for anything else."""
    try:
        moment = datetime.fromisoformat(str(given))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("expected a date or a time, such as 2031-05-17 or 2031-05-17 18:00+02:00") from None


def _location(path: str) -> str:
    if "://" in path and not re.match(r"s3://[\w.-]+(/|$)", path):
        raise ValueError("expected a local path or s3://bucket/prefix, with no wildcard in the bucket's name")
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    return path


def _fixed(path: str) -> str:
    if "{run}" in path or "{step}" in path:
        raise ValueError("{run} and {step} belong in a source's `path` only")
    return path


def _placeholders(path: str) -> str:
    for name in re.findall(r"\{(\w+)\}", path):
        if name not in ("run", "step"):
            raise ValueError(f"unknown placeholder {{{name}}}; {suggest(name, ['run', 'step'])}")
    return path


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Period = Annotated[Duration, Field(gt=timedelta())]
Text = Annotated[str, Field(min_length=1)]
Location = Annotated[Text, AfterValidator(_location), AfterValidator(_fixed)]
PathPattern = Annotated[Text, AfterValidator(_location), AfterValidator(_placeholders)]
