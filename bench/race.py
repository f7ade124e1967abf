"""The method: find each contender's best mode, then time them all in turn."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bench.worker import Json, WorkerError, Workers

# A contender that may be hopeless on this processor gets about this long for a turn, and for all its turns.
TURN_SECONDS = 1.0
ROW_SECONDS = 8.0


@dataclass(frozen=True)
class Work:
    """A workload that can be cut down. `request(n)` asks for n of `size`, and has its `amount` in the row's unit."""

    request: Callable[[int], Json]
    size: int
    items: str  # What `size` counts.
    least: int = 1  # Enough to warm up on.
    trial: int | None = None  # Enough to tell the best mode, if not all of it is needed.
    power: int = 1  # Time grows as the size to this power.


@dataclass(frozen=True)
class Contender:
    name: str
    engine: str
    target: float | None = None  # What simak's rate should be, as a multiple of this one's.
    modes: Sequence[Json] = ({},)  # The first is the likeliest to win.
    settings: Json = field(default_factory=dict)
    work: Work | None = None  # In place of the row's.
    may_shorten: bool = False


SIMAK = Contender("simak", "simak")


@dataclass(frozen=True)
class Race:
    title: str
    unit: str
    work: Work
    rivals: Sequence[Contender]
    simak: Contender = SIMAK


class Runner:
    """One contender in one race."""

    def __init__(self, contender: Contender, work: Work, workers: Workers) -> None:
        self.contender, self.workers = contender, workers
        self.work = contender.work or work
        self.size, self.mode = self.work.size, contender.modes[0]
        self.turns: list[Json] = []
        self.error: str | None = None

    def run(self, size: int, mode: Json) -> Json:
        request = self.work.request(size) | self.contender.settings | mode
        reply = self.workers.ask(self.contender.engine, request)
        return reply | {"rate": reply.get("amount", request["amount"]) / reply["seconds"]}

    def prepare(self) -> None:
        size = min(self.work.least, self.size)
        seconds = self.run(size, self.mode)["seconds"]
        if self.contender.may_shorten:
            # A small part overstates the time for a larger one, so it grows in steps.
            while size < self.size and seconds < TURN_SECONDS / 2:
                size = min(math.ceil(size * min(TURN_SECONDS / seconds, 8) ** (1 / self.work.power)), self.size)
                seconds = self.run(size, self.mode)["seconds"]
            self.size = self.size if 2 * size >= self.size and seconds < TURN_SECONDS else size
        # Batches that are larger than the input are all the same.
        inputs = self.size * len(self.work.request(self.size).get("labels", [None]))
        clipped = [
            mode | {"batch": min(mode["batch"], inputs)} if "batch" in mode else mode for mode in self.contender.modes
        ]
        modes = [mode for i, mode in enumerate(clipped) if mode not in clipped[:i]]
        self.mode = modes[0] if len(modes) == 1 or seconds > ROW_SECONDS / 2 else max(modes, key=self.trial_rate)

    def trial_rate(self, mode: Json) -> float:
        if "batch" not in mode:  # Other modes have their own memory to touch for the first time.
            self.run(min(self.work.least, self.size), mode)
        return self.run(min(self.work.trial or self.size, self.size), mode)["rate"]

    def take_turn(self) -> None:
        if not self.contender.may_shorten or sum(turn["seconds"] for turn in self.turns) < ROW_SECONDS:
            self.turns.append(self.run(self.size, self.mode))

    def attempt(self, step: Callable[["Runner"], None]) -> None:
        """A peer that fails is named in the table. If simak does, there is no row."""
        try:
            if self.error is None:
                step(self)
        except WorkerError as error:
            if self.contender.name == SIMAK.name:
                raise
            self.error = str(error)
            print(f"  {self.contender.name} would not run: {error}", file=sys.stderr)

    def result(self, rounds: int) -> Json:
        result: Json = {"name": self.contender.name, "target": self.contender.target}
        if self.error is not None:
            return result | {"error": self.error}
        notes = [f"{name} {value}" for name, value in self.mode.items()]
        if self.size < self.work.size:
            notes.append(f"on {self.size:,} of the {self.work.size:,} {self.work.items}")
        if len(self.turns) < rounds:
            notes.append(f"in {len(self.turns)} of the {rounds} rounds")
        if waits := sorted(wait for turn in self.turns for wait in turn.get("waits", ())):
            result["first token"] = float(f"{waits[math.ceil(0.99 * len(waits)) - 1]:.3g}")
        last = self.turns[-1]
        print(f"  {self.contender.name}: {last['seconds']:.2f} s, gave {last.get('sample')!r:.90}", file=sys.stderr)
        return result | {"notes": notes, "rates": [float(f"{turn['rate']:.5g}") for turn in self.turns]}


def run_race(race: Race, workers: Workers, rounds: int) -> Json:
    runners = [Runner(contender, race.work, workers) for contender in (race.simak, *race.rivals)]
    for runner in runners:
        runner.attempt(Runner.prepare)
    for index in range(rounds):
        for runner in runners[:: -1 if index % 2 else 1]:  # So that a drift in the machine's speed favours nobody.
            runner.attempt(Runner.take_turn)
    engines = dict.fromkeys(runner.contender.engine for runner in runners if runner.error is None)
    return {
        "title": race.title,
        "unit": race.unit,
        "contenders": [runner.result(rounds) for runner in runners],
        "software": [workers.ask(engine, {"task": "about"})["about"] for engine in engines],
    }
