"""The method: find each contender's best mode, then time them all in turn."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bench.machine import ROOT, remembered
from bench.worker import Json, WorkerError, Workers

TINY_ENCODER = ROOT / "tests/fixtures/models/bert"
#: A contender that may be shortened gets about this long for a turn.
TURN_SECONDS = 1.0
#: A peer that the best one beats by this much has lost, and takes no more turns.
LEAD = 1.3


@dataclass(frozen=True)
class Session:
    """What every row is run with."""

    workers: Workers
    rounds: int
    row_seconds: float  # No round begins once a row's rounds have taken this long.
    peers: Sequence[str]  # Parts of the names of those that are wanted.
    quick: bool

    def wants(self, peer: str) -> bool:
        return any(part in peer for part in self.peers)


@dataclass(frozen=True)
class Work:
    """A workload that can be cut down. `request(n)` asks for n of `size`, and has its `amount` in the row's unit."""

    request: Callable[[int], Json]
    size: int
    items: str  # What `size` counts.
    least: int = 1  # Enough to warm up on.
    trial: int | None = None  # Enough to tell the best mode, if not all of it is needed.
    power: int = 1  # Time grows as the size to this power.
    inputs: Sequence[Json] = ()  # One for each round, where an engine could learn from the last.


@dataclass(frozen=True)
class Contender:
    name: str
    engine: str
    target: float | None = None  # What simak's rate should be, as a multiple of this one's.
    modes: Sequence[Json] = ({},)
    settings: Json = field(default_factory=dict)
    work: Work | None = None  # In place of the row's.
    may_shorten: bool = False
    slow_to_load: bool = False  # Its trial is then shared by the kinds of race that begin with the same word.
    worst: bool = False  # The target holds for every round, and not just for their median.

    @property
    def is_peer(self) -> bool:
        return not self.name.startswith("simak")


SIMAK = Contender("simak", "simak")


@dataclass(frozen=True)
class Cost:
    """The least that a turn takes: arithmetic, and reads of all the weights and of cached tokens."""

    operations: float
    passes: float = 0
    cached_tokens: float = 0


@dataclass(frozen=True)
class Race:
    title: str
    unit: str
    work: Work
    rivals: Sequence[Contender]
    simak: Contender = SIMAK
    precision: str = "bf16"
    kind: str = ""  # Races of one kind and precision share their trials. The default is the title.
    cost: Callable[[float], Cost] | None = None  # Of a turn with this amount.
    goals: Json = field(default_factory=dict)  # report.py's `shortfalls` reads them.


class Runner:
    """One contender in one race."""

    def __init__(self, contender: Contender, race: Race, session: Session) -> None:
        self.contender, self.race, self.session = contender, race, session
        self.work = contender.work or race.work
        self.size, self.mode = self.work.size, contender.modes[0]
        self.turns: list[Json] = []
        self.absent = "not run" if contender.is_peer and not session.wants(contender.name) else None

    def run(self, size: int, changes: Json) -> Json:
        request = self.work.request(size) | {"precision": self.race.precision} | self.contender.settings | changes
        reply = self.session.workers.ask(self.contender.engine, request)
        amount = reply.get("amount", request["amount"])
        return reply | {"amount": amount, "rate": amount / reply["seconds"]}

    def best_mode(self) -> Json:
        def rate(mode: Json) -> float:
            size = min(self.work.trial or self.size, self.size)
            self.run(min(self.work.least, size), mode)
            turn = self.run(size, mode)
            result = max(turn["rate"], self.run(size, mode)["rate"] if turn["seconds"] < TURN_SECONDS / 2 else 0)
            print(f"  trial of {self.contender.name}, {mode}: {result:.4g}", file=sys.stderr)
            return result

        best = max(self.contender.modes, key=rate)
        self.session.workers[self.contender.engine].close()  # The other modes' memory must not count.
        return best

    def prepare(self) -> None:
        if len(self.contender.modes) > 1 and not self.session.quick:
            kind = self.race.kind or self.race.title
            kind = kind.split()[0] if self.contender.slow_to_load else kind
            key = [kind, self.race.precision, self.contender.name, self.contender.modes]
            self.mode = remembered("trials", key, self.best_mode)
        size = min(self.work.least, self.size)
        seconds = self.run(size, self.mode)["seconds"]
        if self.contender.may_shorten:
            # A small part overstates the time for a larger one, so it grows in steps.
            while size < self.size and seconds < TURN_SECONDS / 2:
                size = min(math.ceil(size * min(TURN_SECONDS / seconds, 8) ** (1 / self.work.power)), self.size)
                seconds = self.run(size, self.mode)["seconds"]
            self.size = self.size if 2 * size >= self.size and seconds < TURN_SECONDS else size
        self.session.workers[
            self.contender.engine
        ].peak_bytes()  # A first run converts the model, which must not count.

    def take_turn(self) -> None:
        changes = self.work.inputs[len(self.turns)] if self.work.inputs else {}
        self.turns.append(self.run(self.size, self.mode | changes))

    def attempt(self, step: Callable[["Runner"], None]) -> None:
        """A peer that fails is named in the table. If simak does, there is no row."""
        try:
            if self.absent is None:
                step(self)
        except WorkerError as error:
            if not self.contender.is_peer:
                raise
            self.absent = "would not run"
            print(f"  {self.contender.name} would not run: {error}", file=sys.stderr)

    def has_lost_to(self, other: "Runner") -> bool:
        if not (self.turns and self.contender.is_peer and other.contender.is_peer) or self.contender.target:
            return False
        # One round is too little if it had an input of its own, or was short enough to suffer from cold caches.
        pairs = list(zip(self.turns, other.turns, strict=False))
        enough = len(pairs) >= (2 if self.work.inputs or self.turns[0]["seconds"] < TURN_SECONDS else 1)
        return enough and all(theirs["rate"] > LEAD * ours["rate"] for ours, theirs in pairs)

    def result(self) -> Json:
        contender = self.contender
        result: Json = {"name": contender.name, "target": contender.target} | (
            {"worst": True} if contender.worst else {}
        )
        if self.absent:
            return result | {"absent": self.absent}
        result["mode"] = self.mode
        if self.size < self.work.size:
            result["part"] = f"{self.size:,} of the {self.work.size:,} {self.work.items}"
        if waits := sorted(wait for turn in self.turns for wait in turn.get("waits", ())):
            result["first token"] = float(f"{waits[math.ceil(0.99 * len(waits)) - 1]:.3g}")
        last = self.turns[-1]
        if "memory" in self.race.goals and (contender.is_peer or contender is self.race.simak):
            result["MB"] = round(self.session.workers[contender.engine].peak_bytes() / 1e6)
        print(f"  {contender.name}: {last['seconds']:.2f} s, gave {last.get('sample')!r:.90}", file=sys.stderr)
        return result | {"rates": [float(f"{turn['rate']:.5g}") for turn in self.turns]}


def share_of_limit(race: Race, turn: Json, workers: Workers) -> float:
    """The time that the machine's bandwidth or its matrix peak allows, whichever is longer, over simak's."""
    assert race.cost
    cost, precision = race.cost(turn["amount"]), {"precision": race.precision}
    # In a process of its own, since it takes a gigabyte.
    limits = workers.ask("simak limits", {"task": "limits", "model": str(TINY_ENCODER)} | precision)
    traffic = 0
    if cost.passes:
        sizes = workers.ask(race.simak.engine, race.work.request(1) | precision | {"task": "describe"})
        traffic = cost.passes * sizes["weight_bytes"] + cost.cached_tokens * sizes["kv_bytes"]
    return max(cost.operations / limits["operations"], traffic / limits["bytes"]) / turn["seconds"]


def run_race(race: Race, session: Session) -> Json:
    runners = [Runner(contender, race, session) for contender in (race.simak, *race.rivals)]
    simak, shares = runners[0], []
    for runner in runners:
        runner.attempt(Runner.prepare)
    deadline = time.monotonic() + session.row_seconds
    for index in range(min(session.rounds, len(race.work.inputs) or session.rounds)):
        if time.monotonic() > deadline:
            break
        left = [runner for runner in runners if not any(map(runner.has_lost_to, runners))]
        for runner in left[:: -1 if index % 2 else 1]:  # So that a drift in the machine's speed favours nobody.
            runner.attempt(Runner.take_turn)
        if race.cost and (index == 0 or "share" in race.goals):
            shares.append(share_of_limit(race, simak.turns[-1], session.workers))
    engines = dict.fromkeys(runner.contender.engine for runner in runners if not runner.absent)
    return {
        "title": race.title,
        "unit": race.unit,
        "precision": race.precision,
        "goals": race.goals,
        "share": round(statistics.median(shares), 3) if shares else None,
        "contenders": [runner.result() for runner in runners],
        "software": [session.workers.ask(engine, {"task": "about"})["about"] for engine in engines],
    }
