"""``stenope capture``, ``inspect``, ``repair``, ``forget`` and ``replay``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stenope.cli.terminal import (
    AsJson,
    counted,
    note,
    option,
    print_json,
    print_table,
    progress_bar,
)

if TYPE_CHECKING:
    from stenope.capture.recorder import Recording
    from stenope.workflows.inspection import Inspection

DAMAGED_STATUS = 1
INTERRUPTED_STATUS = 130

SessionIn = Annotated[Path, typer.Argument(metavar="SESSION", help="A recorded session.")]
SessionOut = Annotated[
    Path, option("SESSION", "A new folder, or a session to add to.", "--output", "-o")
]
OneTake = Annotated[str | None, option("NAME", "Only this take.")]


def register(app: typer.Typer) -> None:
    for command in (capture, inspect, repair, forget, replay):
        app.command()(command)


def capture(
    rig: Annotated[Path, typer.Argument(metavar="RIG.yaml", help="The rig file.")],
    output: SessionOut,
    take: Annotated[
        str | None,
        option(
            "NAME", "A new name. One that begins with dark, still, flat or board sets the purpose."
        ),
    ] = None,
    purpose: Annotated[str | None, option("WORD", "scene, dark, still, flat or board.")] = None,
    frames: Annotated[
        int | None, option("N", "Triggers; on a rail, at each stop. Else the rig file's.")
    ] = None,
    board: Annotated[
        str | None,
        option(
            "BOARD",
            "The board that the take shows, as for 'calibrate poses', which then knows it.",
            "--board",
        ),
    ] = None,
    in_place: Annotated[
        bool,
        typer.Option("--in-place", help="Leave a rail where it stands, as darks and flats do."),
    ] = False,
    exposure_us: Annotated[float | None, typer.Option(help="In place of the rig file's.")] = None,
    gain_db: Annotated[float | None, typer.Option(help="In place of the rig file's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record one take. A session gathers a day's takes; Ctrl-C keeps what is finished."""
    from stenope.capture.rig_file import read_rig_file
    from stenope.capture.takes import TakeMonitor
    from stenope.workflows import capture as workflow

    # A live bar would draw over the questions of a manual rail.
    rail = read_rig_file(rig).rail
    with progress_bar(live=rail is None or not rail.by_hand) as progress:
        recording = workflow.capture(
            rig,
            output,
            take=take,
            purpose=purpose,
            frames=frames,
            board=board,
            in_place=in_place,
            exposure_us=exposure_us,
            gain_db=gain_db,
            watch=TakeMonitor(progress),
        )
    if as_json:
        print_json(recording.summary())
    else:
        print(_outcome(recording))
    if recording.stopped:
        raise typer.Exit(INTERRUPTED_STATUS)


def inspect(session: SessionIn, take: OneTake = None, as_json: AsJson = False) -> None:
    """Verify a recording and sum it up. The status is 1 if anything is damaged or gone."""
    from stenope.workflows.inspection import inspect_session

    with progress_bar() as progress:
        inspection = inspect_session(session, take, progress)
    if as_json:
        print_json(inspection.summary())
    else:
        _print_inspection(inspection)
    for damage in inspection.damage:
        (note if as_json else print)(f"Damaged: {session / damage.file} {damage.cause}.")
    for remedy in dict.fromkeys(damage.remedy for damage in inspection.damage):
        note(remedy)
    if inspection.damage:
        raise typer.Exit(DAMAGED_STATUS)


def repair(session: SessionIn, as_json: AsJson = False) -> None:
    """Rebuild torn logs from the frames that are whole. No frame is changed or removed."""
    from stenope.workflows.repair import repair_session

    with progress_bar() as progress:
        outcome = repair_session(session, progress)
    if as_json:
        print_json(outcome)
    else:
        print("\n".join(outcome.changes + outcome.remaining) or "Nothing needs repair.")
    if outcome.remaining:
        raise typer.Exit(DAMAGED_STATUS)


def forget(
    session: SessionIn,
    takes: Annotated[list[str], typer.Argument(metavar="TAKE...", help="The takes' names.")],
    undo: Annotated[
        bool, typer.Option("--undo", help="Use a take that is set aside again.")
    ] = False,
) -> None:
    """Accept that a take was deleted, or set a spoiled one aside. No file is removed."""
    from stenope.workflows.repair import forget_take

    for take in takes:
        print(forget_take(session, take, undo))


def replay(
    session: SessionIn,
    output: SessionOut,
    take: OneTake = None,
    recorded_speed: Annotated[
        bool, typer.Option("--recorded-speed", help="Keep the recorded pace, not the fastest.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a recording again through simulated devices, gaps included. Run it again to go on."""
    from stenope.capture.takes import TakeMonitor
    from stenope.workflows import replay as workflow

    with progress_bar() as progress:
        recordings = workflow.replay(
            session, output, take=take, recorded_speed=recorded_speed, watch=TakeMonitor(progress)
        )
    if as_json:
        print_json({"takes": [recording.summary() for recording in recordings]})
    else:
        print("\n".join(map(_outcome, recordings)) or f"{session} has no takes.")
    if any(recording.stopped for recording in recordings):
        raise typer.Exit(INTERRUPTED_STATUS)


def _outcome(recording: "Recording") -> str:
    tally = recording.tally
    if not recording.folder.exists():
        return "Stopped before the first frame."
    kept = counted(tally.kept_frames, "frame")
    return (
        f"{'Stopped' if recording.stopped else 'Recorded'} {recording.folder} "
        f"({recording.purpose}): {kept} kept, {tally.lost_frames} dropped; "
        f"{tally.complete_sets} of {tally.triggers} sets complete."
    )


def _print_inspection(inspection: "Inspection") -> None:
    status = inspection.status
    takes = {one.name: one for one in status.takes}
    headers = ["Take", "Purpose", "Views", "Complete sets", "Incomplete", "Damaged", "Ending"]
    rows = [
        [
            findings.take.name,
            findings.take.purpose,
            takes[findings.take.name].views,
            findings.tally.complete_sets,
            findings.tally.incomplete_sets,
            findings.damaged_frames,
            findings.ending.partition(":")[0],
        ]
        for findings in inspection.takes
    ]
    print_table(headers, rows)
    for verdict in ("good", "doubtful", "unusable"):
        if names := [one.name for one in status.takes if one.verdict == verdict]:
            print(f"{verdict.capitalize()}: {', '.join(names)}")
    for findings in inspection.takes:
        take = takes[findings.take.name]
        # Damage is listed afterwards, file by file.
        for remark in [] if findings.damage else [*take.faults, *take.misfits.values()]:
            print(f"{take.name}: {remark}")
    if verified := [one.name for one in status.takes if one.verification == "verified"]:
        print(f"Verified in the console, and unchanged since: {', '.join(verified)}")
    if inspection.set_aside:
        print(f"Set aside: {', '.join(inspection.set_aside)}")
    for kind, path in inspection.calibrations.items():
        print(f"Calibration of {kind}: {path}")
        for figures in status.noise if kind == "noise" else filter(None, [status.poses]):
            print(f"  {figures.text}")
    for result in status.results:
        print(f"Result {result.name}: {result.text}")
    if not inspection.damage:
        print("Every frame matches its checksum.")
