"""Small simulated rigs, and ways to look at what they record."""

import re
import shlex
from pathlib import Path

import yaml

from stenope.capture.assembly import assemble_rig
from stenope.capture.rig_file import read_rig_file
from stenope.formats.session import Session

CONFIGS = Path(__file__).parents[2] / "configs"
RAIL = {
    "driver": "simulated",
    "stops": {"first_mm": 10, "step_mm": 5, "count": 4},
    "speed_mm_s": 2000,
    "settle_s": 0,
}


def rig_file(folder, *, kind="array", settings=(), faults=None, **sections):
    """Write a rig of 48×36 pixels: two cameras, or one for a rail or for ToF."""
    document = {
        "kind": kind,
        "driver": "simulated",
        "cameras": ["left", "right"] if kind == "array" else ["cam"],
        "settings": {"exposure_us": 2000, "region": {"width": 48, "height": 36}, **dict(settings)},
    }
    if kind == "array":
        document["layout"] = {"rows": 1, "columns": len(sections.get("cameras", "lr"))}
    if kind == "rail":
        document["rail"] = RAIL
    if faults:
        document["simulation"] = {"faults": {"cameras": document["cameras"][-1:], **faults}}
        document["trigger"] = {"timeout_s": 0.1}
    path = folder / f"{kind}.yaml"
    path.write_text(yaml.safe_dump(document | sections), encoding="utf-8")
    return path


def opened(path):
    return assemble_rig(read_rig_file(path))


def last_take(session):
    return Session(session).takes()[-1]


def statuses(take, device):
    return [frame.status.value for frame in take.log.frames if frame.device == device]


def frame_files(session):
    return {path.relative_to(session): path.read_bytes() for path in session.rglob("*.tiff")}


def all_files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def follow(stenope, outcome):
    """Run each repair that a command's messages advise, as a user would paste it."""
    advised = re.findall(r"'stenope ((?:repair|forget) [^']+)'", outcome.out + outcome.err)
    assert advised, outcome.err
    for line in dict.fromkeys(advised):
        stenope(*(word.strip('"') for word in shlex.split(line, posix=False)))
