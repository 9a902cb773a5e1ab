"""Names, paths, counts and lengths of time, as they are written in the output location and in messages."""

import hashlib
import re

_UNSAFE = re.compile(r"^\.|[%/\\\x00-\x1f\x7f\ud800-\udfff]")
# File systems allow 255 bytes; the rest is room for suffixes such as `_agg.json`.
_LONGEST = 180


def safe_name(name: str) -> str:
    """Turn a name into one path segment that cannot leave its folder.

    Ordinary names stay as they are, and no two names collide.
    """
    escaped = _UNSAFE.sub(lambda found: "%" + found[0].encode(errors="surrogatepass").hex("%").upper(), name) or "%"
    raw = escaped.encode()
    if len(raw) <= _LONGEST:
        return escaped
    return f"{raw[: _LONGEST - 18].decode(errors='ignore')}%~{hashlib.sha256(raw).hexdigest()[:16]}"


def safe_path(path: str) -> str:
    """Make a relative path safe, segment by segment."""
    return "/".join(safe_name(segment) for segment in path.split("/"))


def job_name(source: str, run: str | None) -> str:
    """A job's name, which is unique in its pipeline and is the path of the job's folder there."""
    return safe_name(source) + (f"/{safe_path(run)}" if run else "")


def with_parents(path: str) -> list[str]:
    """A path or address and the folders that hold it, the innermost first."""
    names = path.rstrip("/").split("/")
    return [folder for count in range(len(names), 0, -1) if (folder := "/".join(names[:count]))]


def counted(number: int, noun: str) -> str:
    """A number with its noun, in the plural where needed: `1 run`, `2,000 runs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def length_of_time(seconds: float) -> str:
    """A length of time in its two largest units: `45 s`, `12 min`, `2 h 5 min`, `3 d`."""
    if (whole := round(seconds)) < 60:
        return f"{whole} s"
    days, hours, minutes = whole // 86400, whole // 3600 % 24, whole // 60 % 60
    parts = ((days, "d"), (hours, "h")) if days else ((hours, "h"), (minutes, "min"))
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count)


def joined(*names: str | None) -> str:
    """Join the names that are given with slashes, as in `evals/lm/base`."""
    return "/".join(filter(None, names))


def is_shell_safe(text: str) -> bool:
    """Whether neither a shell nor xargs would split, unquote or expand a text."""
    return re.fullmatch(r"[\w@%+=:,./-]*", text) is not None


def printable(text: str) -> str:
    """Escape what is not printable. A name with a line break or an escape code must not pass for more output."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
