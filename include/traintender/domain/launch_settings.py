"""`on_checkpoint` and `on_config` of the fleet file: a user's command, and the bounds on launching it."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, ClassVar

from pydantic import Field, PositiveInt, field_validator

from traintender.core.errors import suggest
from traintender.core.settings import Duration, Period, Settings, Text

LONGEST_TIMEOUT = timedelta(hours=6)
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|\{([A-Za-z_]\w*)\}")


def placeholders_in(argument: str) -> list[str]:
    """The names of an argument's placeholders. `{{name}}` is none, and stands for the text `{name}`."""
    return [found[2] for found in _PLACEHOLDER.finditer(argument) if found[2]]


def filled_in(argument: str, values: Mapping[str, str]) -> str:
    """An argument with values in place of its placeholders. Braces in a value stay as they are."""
    return _PLACEHOLDER.sub(lambda found: values[found[2]] if found[2] else f"{{{found[1]}}}", argument)


class LaunchSettings(Settings):
    """A command, how long it and its results may take, and how many of its launches may be under way."""

    placeholders: ClassVar[tuple[str, ...]] = ()

    command: Annotated[tuple[str, ...], Field(min_length=1)]
    timeout: Period = timedelta(minutes=10)  # for the command itself
    results_within: Duration = timedelta(days=1)  # from the command's end; 0: no result is expected
    max_waiting: PositiveInt | None = None  # for each run or study
    pass_env: tuple[Text, ...] = ()  # names of environment variables, or globs

    @field_validator("command", mode="before")
    @classmethod
    def _has_its_quotes(cls, given: object) -> object:
        if isinstance(given, list) and any(isinstance(argument, dict) for argument in given):
            raise ValueError('YAML reads bare braces as a mapping: put a placeholder in quotes, as in "{run}"')
        return given

    @field_validator("command")
    @classmethod
    def _can_be_run(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        if not command[0] or placeholders_in(command[0]):
            raise ValueError("the first entry names the program, so it cannot be empty or hold a placeholder")
        for argument in command:
            if "\0" in argument:
                raise ValueError("an argument cannot hold a NUL character")
            for name in set(placeholders_in(argument)) - set(cls.placeholders):
                raise ValueError(
                    f"unknown placeholder {{{name}}} (for that text, write {{{{{name}}}}}); "
                    f"{suggest(name, cls.placeholders)}"
                )
        return command

    @field_validator("timeout")
    @classmethod
    def _is_short(cls, timeout: timedelta) -> timedelta:
        if timeout > LONGEST_TIMEOUT:
            raise ValueError("at most 6h; let the command submit a longer job, and set `results_within`")
        return timeout

    @field_validator("pass_env")
    @classmethod
    def _none_of_airflows(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in filter(is_airflows, names):
            raise ValueError(f"`{name}` is one of Airflow's own variables, which no command gets")
        return names


class OnCheckpoint(LaunchSettings):
    """The command that is launched for each new whole checkpoint of a source's runs."""

    placeholders = ("checkpoint", "run", "step", "source", "work_dir")

    every: PositiveInt | None = None  # in the unit of the checkpoints' names


class OnConfig(LaunchSettings):
    """The command that is launched for each new config of a mixture study."""

    placeholders = ("config", "name", "round", "source")


def is_airflows(variable: str) -> bool:
    """Whether an environment variable is one of Airflow's own."""
    return variable.lstrip("_").upper().startswith("AIRFLOW")
