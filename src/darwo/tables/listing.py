"""The files behind a path, a folder, a pattern or a URL."""

import math
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from darwo.errors import InputError
from darwo.results import printable
from darwo.tables import dated
from darwo.tables.findings import Fault, Findings
from darwo.tables.sources import File, Frame, Location, PathOrUrl, Source, members, shown
from darwo.tables.window import Since

Entry = dict[str, Any]
"""What fsspec says of a file or a folder."""

_SUFFIXES = {".parquet", ".parq", ".pq", ".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json"}
_SUFFIXES |= {".xlsx", ".gz", ".gzip", ".zst", ".bz2", ".c000", ""}  # The last two are Hive's.
# Such as _SUCCESS, a checksum, or the lock file of an open workbook.
_MARKER = re.compile(r"(^|/)([._]|~\$|lost\+found)[^=/]*(/|$)|\$folder\$$")
_TABLE_FORMAT = re.compile(r"((^|/)(_delta_log|\.hoodie)|\.metadata\.json)$")


class _Listed(NamedTuple):
    label: str
    location: Location
    entry: Entry
    written: float

    def file(self, index: int) -> File:
        return File(index, self.label, self.location, str(self.entry), self.entry["size"] or 0)


def list_files(
    source: Source, findings: Findings, since: Since | None = None
) -> list[File | Frame]:
    """Each file once. With `since`, those that were written well before it are left out."""
    given = members(source)
    if not given:
        raise InputError("The list of paths is empty. Name a file or a folder.")
    listed = [
        _listed(one, findings, since) if isinstance(one, str | os.PathLike) else [] for one in given
    ]
    timed = (one for found in listed for one in found if not math.isnan(one.written))
    newest = max(timed, key=lambda one: one.written, default=None)
    too_old = dated.too_old(newest.file(0), newest.written, since) if newest and since else 0

    files: dict[object, File | Frame] = {}
    for member, found in zip(given, listed, strict=True):
        if not isinstance(member, str | os.PathLike):
            files[len(files)] = Frame(len(files), shown(member), member)
        elif newest and isinstance(member, dated.Events):
            too_old = member.too_old(newest.written)
        for one in found:
            if not one.written < too_old:
                files.setdefault(one.location.resolved, one.file(len(files)))
    return list(files.values())


def _listed(member: PathOrUrl, findings: Findings, since: Since | None) -> list[_Listed]:
    root, name = Location.of(member), shown(member)
    try:
        found = sorted(_tables(root, name, findings, since), key=lambda pair: pair[0])
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each file system has its own, which may quote the URL.
        missing = "there is no such file" if isinstance(error, FileNotFoundError) else None
        reason = missing or getattr(error, "strerror", None) or type(error).__name__
        raise InputError(f"Cannot read {name}: {reason}. Check the path.") from None
    if not found and root.fs.isdir((root / dated.WEIGHT_FOLDER).path):
        raise InputError(
            f"{name} holds only answers of /weight, which saw no candidates. Give your ranker's "
            "own log, with each candidate's position and each answer's model_version."
        )
    if not found:
        raise InputError(f"{name} holds no Parquet, CSV or JSON Lines file. Check the path.")
    return [
        _Listed(label, Location(root.fs, entry["name"]), entry, dated.written_at(entry))
        for label, entry in found
    ]


def _tables(
    root: Location, name: str, findings: Findings, since: Since | None
) -> Iterator[tuple[str, Entry]]:
    """Each file, with its name for messages."""
    fs, top, oldest = root.fs, root.path, ""
    fs.invalidate_cache()
    if is_pattern := "*" in top and not fs.exists(top):
        entries = list(fs.glob(re.sub(r"[\[?]", r"[\g<0>]", top), detail=True).values())
        top, name = (text.split("*")[0].rpartition("/")[0] for text in (top, name))
    elif (entry := fs.info(top))["type"] == "directory":
        entries, oldest = _inside(fs, top), dated.oldest_name(root, since) if since else ""
    elif entry["type"] == "file":
        yield name, entry | {"name": top}
        return
    else:
        raise InputError(f"{name} is a pipe or a device. Save it to a file first.")

    for entry in entries:  # The list grows as folders are entered.
        inner = entry["name"].removeprefix(top).strip("/")
        if _TABLE_FORMAT.search(inner):
            raise InputError(
                f"{name} is a Delta, Hudi or Iceberg table, whose files include deleted rows. "
                "Export it as plain Parquet."
            )
        if _MARKER.search(inner) or dated.is_older(inner, oldest):
            continue
        label = os.path.join(name, printable(inner))
        if entry["type"] == "directory" or (entry.get("islink") and fs.isdir(entry["name"])):
            entries += [] if is_pattern else _inside(fs, entry["name"])
        elif os.path.splitext(inner)[1].lower() in _SUFFIXES:
            yield label, entry
        else:
            findings.add_file(Fault(f"{label} is not named like a table, and was skipped"), None)


def _inside(fs: Any, folder: str) -> list[Entry]:
    """An object store may list a folder's own placeholder."""
    listed = fs.ls(folder, detail=True)
    return [entry for entry in listed if entry["name"].rstrip("/") != folder.rstrip("/")]
