"""The demo's folder: an output like any other, but for the session that it holds."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stenope.formats.files import make_folder
from stenope.formats.outputs import output_folder
from stenope.formats.results import RECORD_NAME, read_record
from stenope.formats.session.layout import TAKES_FOLDER
from stenope.model.errors import InputError

_TAKES = ("dark", "still", "board", "moving", "scene", "still-tof", "scene-tof")
_RECORDS = (RECORD_NAME, "demo.json")  # The second is release 0.1.0's.


@contextmanager
def demo_folder(folder: Path, overwrite: bool) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield a hidden folder to work in, and a record to fill. Both then take their place.

    An earlier demo is replaced unasked, unless its rig files have been edited.
    """
    earlier = any(read_record(folder / name).get("command") == "demo" for name in _RECORDS)
    ours = [Path(__file__).with_name(path.name) for path in folder.glob("rigs/*.yaml")]
    edited = any(
        one.is_file() and one.read_bytes() != (folder / "rigs" / one.name).read_bytes()
        for one in ours
    )
    overwrite = overwrite or (earlier and not edited)
    with output_folder(folder, command="demo", inputs=[], overwrite=overwrite) as out:
        _check_no_recordings(folder / "session", earlier)
        day, record = out.work / "day", dict[str, Any]()
        yield day, record
        # No output lists a recording, so the session changes places by itself.
        _check_no_recordings(folder / "session", earlier)
        _move_over(day / "session", folder / "session")
        names = [path.relative_to(day).as_posix() for path in day.rglob("*") if path.is_file()]
        for name, path in zip(names, out.paths(names), strict=True):
            make_folder(path.parent)
            (day / name).replace(path)
        out.finish(record)


def _check_no_recordings(session: Path, earlier: bool) -> None:
    """The demo can record its own takes again, and no others."""
    inside = (session / TAKES_FOLDER).glob("[!.]*") if earlier else session.glob("[!.]*")
    for path in inside:
        if not (earlier and path.name in _TAKES):
            raise InputError(
                f"The demo did not record {path}, and recordings never change. "
                "Choose another folder."
            )


def _move_over(source: Path, target: Path) -> None:
    make_folder(target)
    for path in source.iterdir():
        if (target / path.name).is_dir():
            shutil.rmtree(target / path.name)
        path.replace(target / path.name)
