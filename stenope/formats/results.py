"""A folder of results: its record, and how a new set of results takes the place of the old."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stenope.formats.files import PARTIAL_SUFFIX, make_folder, real_path, sync_folder
from stenope.formats.session.layout import SESSION_FILE, check_clear_of_recordings, protected_part
from stenope.model.errors import InputError

RECORD_NAME = "run.json"
WORK_NAME = ".stenope-unfinished"
STAGING_NAME = "new"
"""The folder, inside the hidden one, where results wait to replace earlier ones."""


def read_record(path: Path) -> dict[str, Any]:
    """Return a record that we wrote; nothing for a missing file or another program's."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    is_ours = isinstance(record, dict) and {"format_version", "command"} <= set(record)
    return record if is_ours else {}


def check_places(folder: Path, names: Iterable[str]) -> None:
    """Refuse results whose place is taken, lies in a session, or is reached by a link out."""
    paths = [folder / name for name in names]
    inner_folders = {path.parent for path in paths}
    for inner in inner_folders:
        if not real_path(inner).is_relative_to(real_path(folder)):
            raise InputError(
                f"{inner} leads to {real_path(inner)}, outside the output folder. "
                "Remove the link, or choose another output folder."
            )
        check_clear_of_recordings(inner)
    files = (one for inner in inner_folders for one in (inner, *inner.parents) if one.is_file())
    for path in (*files, *filter(Path.is_dir, paths)):
        raise InputError(
            f"{path} is in the way of a result. Move it away, or choose another output folder."
        )


def finish_swap(folder: Path) -> bool:
    """Move a whole set of waiting results into place, and return whether there was one.

    Their ``run.json`` marks them as whole, and moves last. The earlier one leaves first, so no
    record ever stands over a mixture. After an interruption, another call goes on from any step.
    """
    work = folder / WORK_NAME
    staging, replaced = work / STAGING_NAME, work / "replaced.json"
    if not (record := read_record(staging / RECORD_NAME)):
        return False
    if (folder / RECORD_NAME).exists():
        sync_folder(work)  # The waiting results' own folder must outlive the earlier record.
        (folder / RECORD_NAME).replace(replaced)
        sync_folder(work)
        sync_folder(folder)
    names = _inside(folder, record.get("files", []))
    remove_results(folder, set(read_record(replaced).get("files", [])).difference(names))
    replaced.unlink(missing_ok=True)
    sync_folder(work)
    for name in names:
        if (staging / name).exists():
            make_folder((folder / name).parent)
            (staging / name).replace(folder / name)
    for inner in {(folder / name).parent for name in names}:
        sync_folder(inner)
    (staging / RECORD_NAME).replace(folder / RECORD_NAME)
    sync_folder(folder)
    return True


def remove_results(folder: Path, names: Iterable[str]) -> None:
    """Remove listed files, and the folders that this leaves empty."""
    names = _inside(folder, names)
    remove_partial_files(folder, names)
    for name in names:
        if not (folder / name).is_dir():
            (folder / name).unlink(missing_ok=True)
    for inner in sorted({inner for name in names for inner in Path(name).parents}, reverse=True):
        if (folder / inner).is_dir():
            sync_folder(folder / inner)
        if inner.name:
            with suppress(OSError):
                (folder / inner).rmdir()


def remove_partial_files(folder: Path, names: Iterable[str]) -> None:
    """Remove what killed runs have left beside some results."""
    for inner in {(folder / name).parent for name in names}:
        for partial in inner.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink(missing_ok=True)


def _inside(folder: Path, names: Iterable[str]) -> list[str]:
    """Return those of a record's names that lead neither out of the folder nor to a recording."""
    root, names = real_path(folder), [name for name in names if not Path(name).anchor]
    safe = {
        inner
        for inner in {(folder / name).parent for name in names}
        if real_path(inner).is_relative_to(root) and not protected_part(inner)
    }
    return [
        name for name in names if (folder / name).parent in safe and Path(name).name != SESSION_FILE
    ]
