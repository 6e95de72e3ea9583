"""What an unfinished job is making, for those who find its folder before it has a ``run.json``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stenope.formats.files import write_json
from stenope.formats.outputs import RECORD_VERSION, OutputFolder
from stenope.formats.results import WORK_NAME, read_record

_PLAN_NAME = "plan.json"


def write_plan(out: OutputFolder, command: str, record: Mapping[str, Any]) -> None:
    """Keep the keys of ``run.json`` that are known before the work begins, until it ends."""
    header = {"format_version": RECORD_VERSION, "command": command}
    write_json(out.work / _PLAN_NAME, header | out.portable(record))


def read_plan(folder: Path) -> dict[str, Any]:
    """Return the plan of an unfinished output folder, or nothing if it has none."""
    return read_record(folder / WORK_NAME / _PLAN_NAME)
