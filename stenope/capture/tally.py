"""Count what became of a take's frames, in memory that does not grow with the take."""

from collections import Counter
from collections.abc import Iterable

from stenope.formats.session import Status
from stenope.model.wording import cameras_called, spanned

REPEATED, STRAY = "repeated", "stray"
"""Frames that answer no trigger, counted beside the statuses."""

_LINK_REMEDY = "Check its cable, and lower the rate or the region if it shares a link."
REMEDIES = {
    Status.MISSING.value: _LINK_REMEDY,
    Status.INCOMPLETE.value: _LINK_REMEDY,
    Status.UNTRIGGERED.value: "Check its trigger wiring, and that it keeps up with the rate.",
    Status.UNDECIDED.value: "Check that it sends timestamps and frame ids.",
    Status.LATE.value: "Late frames were kept. If the link is sound, raise trigger.timeout_s.",
    STRAY: "Check its trigger line for noise.",
}


class Tally:
    """A set is one trigger's frames, and is complete if every camera's was kept.

    Attributes:
        triggers: how many have been counted for at least one camera.
        cameras: for each, counts by status, and of ``REPEATED`` and ``STRAY`` frames.
        last_loss: for each camera that has lost a frame, the latest such trigger and its status.
        skew_us: the most that the cameras' timestamps moved apart from one complete set to the
            next. A constant delay looks like a clock's offset, and is not seen.
    """

    def __init__(self, cameras: Iterable[str]) -> None:
        self.cameras: dict[str, Counter[str]] = {name: Counter() for name in cameras}
        self.triggers = 0
        self.complete_sets = 0
        self.last_loss: dict[str, tuple[int, Status]] = {}
        self.skew_us: float | None = None
        self._unfinished: dict[int, dict[str, tuple[bool, int | None]]] = {}
        self._last_stamps_ns: list[int] = []

    @property
    def incomplete_sets(self) -> int:
        return self.triggers - self.complete_sets

    @property
    def kept_frames(self) -> int:
        return sum(self.total(status.value) for status in Status if status.kept)

    @property
    def lost_frames(self) -> int:
        return sum(self.total(status.value) for status in Status if not status.kept)

    def lost_by(self, camera: str) -> int:
        """Return how many of one camera's frames were not kept."""
        return sum(self.cameras[camera][status.value] for status in Status if not status.kept)

    def total(self, kind: str) -> int:
        """Return the count of one status, or of repeated or stray frames, over all cameras."""
        return sum(counts[kind] for counts in self.cameras.values())

    def count(self, camera: str, trigger: int, status: Status, timestamp_ns: int | None) -> None:
        """Count one camera's answer to one trigger."""
        self.cameras[camera][status.value] += 1
        if not status.kept and trigger > self.last_loss.get(camera, (-1,))[0]:
            self.last_loss[camera] = (trigger, status)
        self.triggers += trigger not in self._unfinished
        answers = self._unfinished.setdefault(trigger, {})
        answers[camera] = (status.kept, timestamp_ns)
        if len(answers) < len(self.cameras):
            return
        del self._unfinished[trigger]
        if all(kept for kept, _ in answers.values()):
            self.complete_sets += 1
            stamps_ns = (answers[name][1] for name in self.cameras)
            self._measure_skew([stamp for stamp in stamps_ns if stamp is not None])

    def close(self, triggers: int = 0) -> None:
        """Count as missing what was never heard of, as in the last sets before a crash.

        ``triggers`` is how many there are known to have been.
        """
        unheard = max(triggers - self.triggers, 0)
        self.triggers += unheard
        for counts in self.cameras.values():
            counts[Status.MISSING.value] += unheard
        for trigger, answers in list(self._unfinished.items()):
            for camera in self.cameras.keys() - answers.keys():
                self.count(camera, trigger, Status.MISSING, None)

    def faults(self) -> list[str]:
        """Return what befell the cameras whose frames did not all come in time, and what to do.

        Cameras with the same kinds of fault share a sentence.
        """
        groups: dict[tuple[str, ...], list[str]] = {}
        for name, counts in self.cameras.items():
            if kinds := tuple(kind for kind in REMEDIES if counts[kind]):
                groups.setdefault(kinds, []).append(name)
        sentences = []
        for kinds, names in groups.items():
            counted = ([self.cameras[name][kind] for name in names] for kind in kinds)
            found = ", ".join(map("{} {}".format, map(spanned, counted), kinds))
            remedies = " ".join(dict.fromkeys(REMEDIES[kind] for kind in kinds))
            sentences.append(
                f"{cameras_called(names)}: of {self.triggers} frames, {found}. {remedies}"
            )
        return sentences

    def summary(self) -> dict[str, object]:
        """Return the counts as plain values."""
        kinds = [*(status.value for status in Status), REPEATED, STRAY]
        return {
            "triggers": self.triggers,
            "complete_sets": self.complete_sets,
            "incomplete_sets": self.incomplete_sets,
            "skew_us": self.skew_us,
            "frames": {kind: self.total(kind) for kind in kinds},
            "cameras": {
                name: {kind: counts[kind] for kind in kinds}
                for name, counts in self.cameras.items()
            },
        }

    def _measure_skew(self, stamps_ns: list[int]) -> None:
        if len(stamps_ns) == len(self._last_stamps_ns) == len(self.cameras) > 1:
            steps_ns = [
                now - last for now, last in zip(stamps_ns, self._last_stamps_ns, strict=True)
            ]
            self.skew_us = max(self.skew_us or 0.0, (max(steps_ns) - min(steps_ns)) / 1000)
        self._last_stamps_ns = stamps_ns
