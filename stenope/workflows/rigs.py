"""Starting a rig file, and testing the rig that one describes."""

from dataclasses import dataclass
from pathlib import Path

from stenope.capture.assembly import assemble_rig
from stenope.capture.devices import CameraState
from stenope.capture.rig_check import Examination, Finding, examine_rig
from stenope.capture.rig_file import read_rig_file
from stenope.capture.rig_template import Discovery, discover_cameras, starting_rig_text
from stenope.capture.settings import CameraSettings
from stenope.formats.files import nearest_existing, write_json, write_text
from stenope.formats.outputs import check_output_file
from stenope.model.progress import Progress, silent
from stenope.workflows.rig_report import rig_report


@dataclass(frozen=True)
class RigCheck:
    """What a check found, and each camera's settings as asked and, if it opened, as read back."""

    findings: list[Finding]
    asked: dict[str, CameraSettings]
    read_back: dict[str, CameraState]

    @property
    def faults(self) -> list[str]:
        return [finding.message for finding in self.findings if finding.status == "fault"]

    def summary(self) -> dict[str, object]:
        """Return the document that ``--json`` prints."""
        cameras = [
            {"name": name, "asked": asked.model_dump(), "read_back": self._state(name)}
            for name, asked in self.asked.items()
        ]
        return {
            "ok": not self.faults,
            "faults": self.faults,
            "findings": self.findings,
            "cameras": cameras,
        }

    def _state(self, name: str) -> dict[str, object] | None:
        state = self.read_back.get(name)
        return None if state is None else vars(state) | {"region": state.region.model_dump()}


def init_rig(kind: str, path: Path, overwrite: bool = False) -> Discovery:
    """Write a commented rig file of that kind, and return the cameras that it lists."""
    check_output_file(path, overwrite=overwrite)
    discovery = discover_cameras(kind)
    write_text(path, starting_rig_text(kind, discovery))
    return discovery


def check_rig(
    path: Path,
    folder: Path = Path(),
    move_rail: bool = True,
    progress: Progress = silent,
    report: Path | None = None,
    overwrite: bool = False,
) -> RigCheck:
    """Test the rig in ``path``, and the disk under ``folder``, where it will record.

    ``report`` is a JSON file to write, with all that is needed to mend a driver from afar.
    """
    config = read_rig_file(path)
    if report is not None:
        check_output_file(report, inputs=[path], overwrite=overwrite)
    rig = assemble_rig(config)
    found = None if report is None else Examination()
    result = RigCheck(examine_rig(rig, folder, move_rail, progress, found), rig.asked, rig.states)
    if report is not None and found is not None:
        # The disk's findings name the nearest folder that exists.
        disk = nearest_existing(folder)
        write_json(report, rig_report(config, result.summary(), found, [path.parent, disk, Path()]))
    return result
