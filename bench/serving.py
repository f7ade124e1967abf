"""The server, under clients that each stream one completion after another."""

import random
import statistics

from bench import rivals
from bench.decoding import GOALS, prose_tokens
from bench.limits import check
from bench.models import SMOL, folder_of
from bench.race import Contender, Race, Session, Work
from bench.report import spread
from bench.worker import Json

CLIENTS = 16
SERVER = Contender("simak", "servers simak")
IN_PROCESS = Contender("simak's C++ API", "simak", 0.95)
PERSON = {"name": {"type": "string", "maxLength": 40}, "age": {"type": "integer"}, "retired": {"type": "boolean"}}
#: No reply gets to its end, so each has as many tokens as one without a schema.
PEOPLE = {"type": "array", "minItems": 50, "items": {"type": "object", "properties": PERSON, "required": list(PERSON)}}


def clients_request(prompts: list[list[int]], lengths: list[int]) -> Json:
    request = {"task": "clients", "model": str(folder_of(SMOL)), "clients": CLIENTS}
    return request | {"prompts": prompts, "lengths": lengths, "amount": sum(lengths)}


def load(count: int, prompt: tuple[int, int], reply: tuple[int, int]) -> Work:
    """Lengths are spread evenly over their logarithms, between these bounds."""
    draw = random.Random(0)

    def length(low: int, high: int) -> int:
        return round(low * (high / low) ** draw.random())

    prompts = [prose_tokens()[200 * i :][: length(*prompt)] for i in range(count)]
    lengths = [length(*reply) for _ in prompts]
    return Work(lambda n: clients_request(prompts[:n], lengths[:n]), count, "requests", 2)


def mixed(precision: str, quick: bool) -> Race:
    work = load(2, (4, 8), (2, 4)) if quick else load(24, (16, 200), (16, 96))
    title = f"Serve {CLIENTS} clients prompts of 16 to 200 tokens and replies of 16 to 96, SmolLM2-135M"
    return Race(title, "tokens/s", work, rivals.servers(precision), SERVER, precision, goals=GOALS)


def replies(quick: bool) -> Work:
    return load(CLIENTS, (8, 8), (2, 2) if quick else (96, 96))


def overhead(quick: bool) -> Race:
    return Race(
        f"{CLIENTS} clients, prompts of 8 tokens, replies of 96", "tokens/s", replies(quick), [IN_PROCESS], SERVER
    )


def schema(quick: bool) -> Race:
    body = {"response_format": {"type": "json_schema", "json_schema": {"name": "people", "schema": PEOPLE}}}
    free = Contender("simak with no schema", SERVER.engine, 0.9)
    held = Contender(SERVER.name, SERVER.engine, settings={"body": body})
    return Race("The same, held to a JSON schema", "tokens/s", replies(quick), [free], held)


def prefix(session: Session) -> list[Json]:
    length = 64 if session.quick else 2000

    def wait(start: int, ending: int) -> float:
        prompt = prose_tokens()[start : start + length] + prose_tokens()[-ending:][:20]
        return session.workers.ask(SERVER.engine, clients_request([prompt], [1]) | {"reuse": True})["waits"][0]

    pairs = [(wait(start, 20), wait(start, 40)) for start in range(session.rounds)]
    gains = [cold / warm for cold, warm in pairs]
    cold, warm = (statistics.median(waits) for waits in zip(*pairs, strict=True))
    title = f"First token after a prefix of {length:,} tokens and 20 more, cold and then repeated"
    return [
        check(
            title,
            f"{cold:.2f} s, then {warm:.3f} s: {spread(gains, 'x')}",
            "10x or more",
            statistics.median(gains) >= 10,
        )
    ]


def stall(session: Session) -> list[Json]:
    length = 64 if session.quick else 4000
    seen = session.workers.ask(
        "simak", clients_request([prose_tokens()[-8:], prose_tokens()[:length]], []) | {"task": "stall"}
    )
    measured = f"{seen['tokens']} tokens in {seen['steps']} steps, at most {seen['seconds']:.2f} s apart"
    title = f"A running stream while a prompt of {length:,} tokens is read"
    return [check(title, measured, "3 steps without a token", seen["steps"] - seen["tokens"] <= 3)]
