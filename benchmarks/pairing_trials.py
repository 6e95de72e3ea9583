"""Seeded takes in simulated time, in which every frame knows the trigger that it truly answers."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from stenope.capture.devices import IMAGE, Frame
from stenope.capture.pairing import Answer, FiredPairer, Pairer, PulsePairer
from stenope.capture.simulated.link import Link
from stenope.capture.simulated.settings import Faults

_FAULTS = ("ignored", "dropped", "incomplete", "late", "overtaken", "repeated")
_GREATEST_SHARE = 0.06
_LONGEST_STALL_TIMEOUTS = 2.5
_MS = 1_000_000


@dataclass(frozen=True)
class Score:
    """Counts of sets. ``complete`` are those among ``arrived`` that were also paired."""

    sets: int = 0
    arrived: int = 0
    complete: int = 0
    mispaired: int = 0

    def __add__(self, other: "Score") -> "Score":
        return Score(**{key: value + getattr(other, key) for key, value in vars(self).items()})


class _Trial:
    """Two to six cameras, each with faults, a clock, a counter and a delivery time of its own."""

    def __init__(self, seed: int, timeout_ns: int, transfer_ns: tuple[int, int]) -> None:
        self.rng = rng = np.random.default_rng([seed, 1])
        self.now_ns = int(rng.integers(1, 2**50))
        self.triggers = int(rng.integers(1, 100))
        self.answers: list[Answer] = []
        self.arrivals: Counter[int] = Counter()
        self.links = {}
        for camera in range(rng.integers(2, 7)):
            shares = dict(zip(_FAULTS, rng.uniform(0, _GREATEST_SHARE, 6), strict=True))
            late_s = timeout_ns / 1e9 * rng.uniform(0.1, _LONGEST_STALL_TIMEOUTS)
            self.links[str(camera)] = Link(Faults(late_s=late_s, **shares), rng)
        self._transfer_ns = {name: rng.integers(*transfer_ns) for name in self.links}
        self._on_the_way: list[tuple[int, int, str, Frame]] = []
        self._seen: set[tuple[str, int]] = set()
        self._order = count()

    def expose(self, camera: str, number: int, at_ns: int) -> None:
        ready_ns = at_ns + int(self._transfer_ns[camera] * self.rng.uniform(1, 1.2))
        for frame in self.links[camera].carry(at_ns, ready_ns, {IMAGE: np.array(number)}):
            if not frame.complete and self.rng.random() < 0.5:
                frame = replace(frame, frame_id=None, timestamp_ns=None)
            heapq.heappush(self._on_the_way, (frame.arrived_ns, next(self._order), camera, frame))

    def listen(self, pairer: Pairer, until_ns: int, done: Callable[[], bool]) -> None:
        while not done():
            if not self._on_the_way or self._on_the_way[0][0] > until_ns:
                self.now_ns = max(self.now_ns, until_ns)
                return
            arrived_ns, _, camera, frame = heapq.heappop(self._on_the_way)
            self.now_ns = max(self.now_ns, arrived_ns)
            if frame.complete and (camera, number := int(frame.parts[IMAGE])) not in self._seen:
                self._seen.add((camera, number))
                self.arrivals[number] += 1
            pairer.receive(camera, frame)

    def finish(self, pairer: Pairer, timeout_ns: int) -> dict[int, list[int]]:
        """Return the true triggers of the frames that were put in each set."""
        owed = [ledger.open for ledger in pairer.ledgers.values()]
        self.listen(pairer, self.now_ns + timeout_ns, lambda: not any(owed))
        pairer.finish()
        answered = sorted((answer.trigger.number, answer.camera) for answer in self.answers)
        assert answered == [(n, name) for n in range(pairer.triggers) for name in self.links]
        sets = defaultdict(list)
        for answer in self.answers:
            if answer.frame is not None and answer.frame.complete:
                sets[answer.trigger.number].append(int(answer.frame.parts[IMAGE]))
        return sets

    def score(self, sets: dict[int, list[int]], numbers: range, mispaired: int) -> Score:
        whole = {found[0] for found in sets.values() if len(found) == len(self.links)}
        arrived = {number for number in numbers if self.arrivals[number] == len(self.links)}
        return Score(len(numbers), len(arrived), len(arrived & whole), mispaired)


def fired_trial(seed: int) -> Score:
    """The host sends the triggers. A frame under any number but its own counts as mispaired."""
    rng = np.random.default_rng(seed)
    timeout_ns = int(rng.choice([100, 500, 2000])) * _MS
    trial = _Trial(seed, timeout_ns, (1 * _MS, 40 * _MS))
    pairer = FiredPairer(trial.links, timeout_ns / 1e9, trial.answers.append, bool(seed % 2))
    period_ns = int(rng.choice([0, 50 * _MS, timeout_ns]))
    for number in range(trial.triggers):
        sent_ns = trial.now_ns
        for camera in trial.links:
            trial.now_ns += int(rng.exponential(0.3 * _MS))
            trial.expose(camera, number, trial.now_ns + int(rng.exponential(0.2 * _MS)))
        pairer.expect(sent_ns, trial.now_ns)
        until_ns = trial.now_ns + timeout_ns
        trial.listen(pairer, until_ns, lambda: not any(map(pairer.awaits, trial.links)))
        due_ns = max(trial.now_ns, sent_ns + period_ns) + round(pairer.pause_s * 1e9)
        trial.listen(pairer, due_ns, lambda: False)
    sets = trial.finish(pairer, timeout_ns)
    wrong = sum(set(found) != {number} for number, found in sets.items())
    return trial.score(sets, range(trial.triggers), wrong)


def pulsed_trial(seed: int, stall_pulses: float = 7.5) -> Score:
    """The lab's source runs freely, and only half of the rig files state its rate.

    A late frame holds up its link for as many as ``stall_pulses``.
    """
    rng = np.random.default_rng(seed)
    period_ns = int(rng.choice([25, 100, 400])) * _MS
    timeout_ns = round(stall_pulses * period_ns / _LONGEST_STALL_TIMEOUTS)
    trial = _Trial(seed, timeout_ns, (period_ns // 5, period_ns * 2 // 5))
    start_ns, rate_hz = trial.now_ns, 1e9 / period_ns if rng.random() < 0.5 else None
    pairer = PulsePairer(
        trial.links,
        timeout_ns / 1e9,
        trial.answers.append,
        wanted=trial.triggers,
        ready_ns=start_ns,
        rate_hz=rate_hz,
    )
    for number in range(trial.triggers + 80):
        for camera in trial.links:
            trial.expose(camera, number, start_ns + number * period_ns)
    trial.listen(pairer, start_ns + 300 * period_ns, lambda: pairer.triggers == trial.triggers)
    sets = trial.finish(pairer, timeout_ns)
    wrong = sum(len(set(found)) > 1 for found in sets.values())
    return trial.score(sets, range(trial.triggers), wrong)
