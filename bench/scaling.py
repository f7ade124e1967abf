"""What limits simak on more cores than this machine has."""

import statistics
from collections.abc import Callable
from contextlib import closing

from bench.limits import check
from bench.race import Race, Session
from bench.worker import Json, Worker

THREADS = 64
MOST_SERIAL = 0.02


def serial_share(make: Callable[[bool], Race], session: Session) -> list[Json]:
    race = make(session.quick)
    request = race.work.request(race.work.size) | {"precision": race.precision, "record scaling": True}
    with closing(Worker("simak", THREADS)) as worker:
        worker.ask(request)  # It loads the model, and touches its memory.
        turns = [worker.ask(request) for _ in range(min(session.rounds, 3))]
    serial, narrow, gain = (statistics.median(turn[name] for turn in turns) for name in ("serial", "narrow", "gain"))
    measured = f"{serial:.1%} serial, {narrow:.1%} in ops of fewer than {THREADS} pieces: at most {gain:.0f}x"
    return [check(f"{race.title}, `{race.precision}`", measured, f"{MOST_SERIAL:.0%} serial", serial < MOST_SERIAL)]
