"""The files behind a path, a folder, a pattern or a URL."""

import os
import re
from collections.abc import Iterator
from typing import Any

from darwo.errors import InputError
from darwo.results import printable
from darwo.tables import dated
from darwo.tables.findings import Fault, Findings
from darwo.tables.sources import File, Frame, Location, Source, members, shown
from darwo.tables.window import Since

Entry = dict[str, Any]
"""What fsspec says of a file or a folder."""

_SUFFIXES = {".parquet", ".parq", ".pq", ".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json"}
_SUFFIXES |= {".xlsx", ".gz", ".gzip", ".zst", ".bz2", ".c000", ""}  # The last two are Hive's.
# Such as _SUCCESS, a checksum, or the lock file of an open workbook.
_MARKER = re.compile(r"(^|/)([._]|~\$|lost\+found)[^=/]*(/|$)|\$folder\$$")
_TABLE_FORMAT = re.compile(r"((^|/)(_delta_log|\.hoodie)|\.metadata\.json)$")


def list_files(
    source: Source, findings: Findings, since: Since | None = None
) -> list[File | Frame]:
    """Each file once. With `since`, a decision log's older files are left out."""
    files: dict[object, File | Frame] = {}
    for member in members(source):
        if not isinstance(member, str | os.PathLike):
            files[len(files)] = Frame(len(files), shown(member), member)
            continue
        root, name = Location.of(member), shown(member)
        try:
            found = sorted(_tables(root, name, findings, since), key=lambda pair: pair[0])
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Each file system has its own, which may quote the URL.
            missing = "there is no such file" if isinstance(error, FileNotFoundError) else None
            reason = missing or getattr(error, "strerror", None) or type(error).__name__
            raise InputError(f"Cannot read {name}: {reason}. Check the path.") from None
        if not found:
            raise InputError(f"{name} holds no Parquet, CSV or JSON Lines file. Check the path.")
        for label, entry in found:
            location = Location(root.fs, entry["name"])
            file = File(len(files), label, location, str(entry), entry["size"] or 0)
            files.setdefault(location.resolved, file)
    if not files:
        raise InputError("The list of paths is empty. Name a file or a folder.")
    return list(files.values())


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
