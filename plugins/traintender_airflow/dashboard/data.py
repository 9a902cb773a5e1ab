"""Files of the output location, and of nowhere else."""

import errno
import io
import os
import posixpath
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

from traintender.core.storage.folder import Folder
from traintender.core.storage.store import Store

# Nothing that a browser would run. Whatever else lies there is not ours.
_TYPES = {".json": "application/json", ".csv": "text/csv", ".yaml": "text/plain", ".png": "image/png"}
_ROUND_ARCHIVE = re.compile(r"[^/]+/round-\d+\.zip")  # not stored, but made of a study's folder of that name
# A config ends as the study's template does, whatever that is.
_CONFIG = re.compile(r"n\d+(\.[^./]+)?")
_BEST_CONFIG = re.compile(r"[^/]+/best(\.[^./]+)?")
_READERS = 8


def output_file(folder: Store, path: str) -> tuple[bytes, str]:
    """A file's content and media type. Raises FileNotFoundError also for one that may not be served."""
    media_type = _TYPES.get(posixpath.splitext(path)[1], "text/plain" if _BEST_CONFIG.fullmatch(path) else None)
    is_plain = "\0" not in path and not any(not part or part.startswith(".") for part in path.split("/"))
    try:
        if is_plain and _ROUND_ARCHIVE.fullmatch(path):
            return _configs_of(folder, path.removesuffix(".zip")), "application/zip"
        if media_type and is_plain and _stays_inside(folder, path):
            return folder.read(path), media_type
    except OSError as error:
        if error.errno not in (errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG):
            raise
    raise FileNotFoundError(errno.ENOENT, "No such output", path)


def _configs_of(folder: Store, round_folder: str) -> bytes:
    """A ZIP archive of a round's configs, in a folder of the round's name."""
    names = folder.at(round_folder).index() if _stays_inside(folder, round_folder) else {}
    paths = [f"{round_folder}/{name}" for name in sorted(names) if _CONFIG.fullmatch(name)]
    paths = [path for path in paths if _stays_inside(folder, path)]
    if not paths:
        raise FileNotFoundError(errno.ENOENT, "No such round", round_folder)
    content = io.BytesIO()
    with ThreadPoolExecutor(_READERS) as pool, zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in zip(paths, pool.map(folder.read, paths), strict=True):
            archive.writestr(path.partition("/")[2], data)
    return content.getvalue()


def _stays_inside(folder: Store, path: str) -> bool:
    """Whether no link lies on the way to a file. traintender writes none, so any there is somebody else's."""
    return not isinstance(folder, Folder) or os.path.realpath(folder.root / path) == str(folder.root / path)
