"""Turns results into Markdown, and puts it between the markers of a page."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bench.worker import Json

BEGIN, END = "<!-- bench/run: begin -->", "<!-- bench/run: end -->"
HEADINGS = {
    "speed": "Scoreboard",
    "accuracy": "Accuracy",
    "serve": "Serving",
    "limit": "Memory and growth",
    "scaling": "Towards 64 threads",
    "breadth": "Breadth",
    "mechanism": "Each against doing without it",
}


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(2 - math.floor(math.log10(value)), 0)}f}"


def spread(values: Sequence[float], unit: str = "") -> str:
    middle = figure(statistics.median(values)) + unit
    return f"{middle} ({figure(min(values))}–{figure(max(values))})" if len(values) > 1 else middle


def verdict(met: bool) -> str:
    return "met" if met else "**not met**"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *lines))


def ratios(race: Json, rival: Json) -> list[float]:
    return [ours / theirs for ours, theirs in zip(race["contenders"][0]["rates"], rival["rates"], strict=False)]


def ratio(race: Json, rival: Json) -> float:
    return statistics.median(ratios(race, rival))


def meets_target(race: Json, rival: Json) -> bool:
    return (min(ratios(race, rival)) if rival.get("worst") else ratio(race, rival)) >= rival["target"]


def peers_of(race: Json) -> list[Json]:
    """Those that ran, the fastest first."""
    peers = [rival for rival in race["contenders"] if "rates" in rival and not rival["name"].startswith("simak")]
    return sorted(peers, key=lambda peer: ratio(race, peer))


def shortfalls(race: Json) -> Iterator[str]:
    (simak, *rivals), goals, peers, share = race["contenders"], race["goals"], peers_of(race), race.get("share") or 0
    if peers and ratio(race, peers[0]) < goals.get("speed", 0) and share < goals.get("or share", math.inf):
        yield f"{goals['speed']}x"
    # A server must not be beaten at the cost of the wait for a first token.
    if peers and simak.get("first token", 0) > peers[0].get("first token", math.inf):
        yield "its first token"
    if share < goals.get("share", 0):
        yield f"{goals['share']:.0%} of the limit"
    for rival in rivals:
        if rival["target"] and "rates" in rival and not meets_target(race, rival):
            yield f"{rival['target']:g}x {rival['name']}"
    if any(peer.get("MB", math.inf) < simak.get("MB", 0) for peer in peers):
        yield "the least memory"


def details(contender: Json, rounds: int = 0) -> list[str]:
    parts = [f"{contender['MB']:,} MB"] if "MB" in contender else []
    if "first token" in contender:
        parts.append(f"first token {figure(contender['first token'])} s")
    if "part" in contender:
        parts.append(f"on {contender['part']}")
    if (count := len(contender["rates"])) < rounds:
        parts.append(f"{count} round{'s' if count > 1 else ''}")
    return parts


def rival_cell(race: Json, rival: Json, with_spread: bool) -> str:
    name = f"{rival['name']} {rival['mode'].get('weights', '')}".strip()
    measured = spread(ratios(race, rival), "x") if with_spread else f"{figure(ratio(race, rival))}x"
    return ", ".join([f"{measured} {name}", *details(rival)])


def scoreboard_line(race: Json) -> list[str]:
    (simak, *rivals), peers, short = race["contenders"], peers_of(race), list(shortfalls(race))
    others = [rival_cell(race, rival, rival.get("worst", False)) for rival in peers[1:]]
    others += [rival_cell(race, r, r.get("worst", False)) for r in rivals if "rates" in r and r not in peers]
    for reason in dict.fromkeys(rival["absent"] for rival in rivals if "absent" in rival):
        others.append(f"{reason}: {', '.join(rival['name'] for rival in rivals if rival.get('absent') == reason)}")
    outcome = f"**short of** {', '.join(short)}" if short else "met" if peers else "no peer"
    return [
        race["title"],
        f"`{race['precision']}`" + "†" * ("with AMX" in race["goals"]),
        ", ".join([f"{figure(statistics.median(simak['rates']))} {race['unit']}", *details(simak, 5)]),
        f"{race['share']:.0%}" if race.get("share") else "",
        rival_cell(race, peers[0], True) if peers else "",
        "; ".join(others),
        outcome,
    ]


def scoreboard(races: Sequence[Json]) -> str:
    lines = [scoreboard_line(race) for race in races]
    for line, race, before in zip(lines[1:], races[1:], races, strict=False):
        line[0] = "" if race["title"] == before["title"] else line[0]
    return table(("Workload", "Precision", "simak", "Of limit", "Against the best peer", "Others", "Targets"), lines)


def race_lines(race: Json) -> Iterator[list[str]]:
    simak, *rivals = race["contenders"]
    start = [race["title"], ", ".join([spread(simak["rates"], f" {race['unit']}"), *details(simak)])]
    for rival in rivals:
        if "absent" in rival:
            yield [*start, rival["name"], rival["absent"], "", ""]
        else:
            met = f"{rival['target']:g}x: {verdict(meets_target(race, rival))}" if rival["target"] else ""
            rate = ", ".join([spread(rival["rates"]), *details(rival)])
            yield [*start, rival["name"], rate, spread(ratios(race, rival), "x"), met]
        start = ["", ""]


def checks_table(checks: Sequence[Json]) -> str:
    columns = 5 if any(check.get("peers") for check in checks) else 4
    lines = (
        (c["title"], c["measured"], c["limit"], verdict(c["met"]) if c["limit"] else "", "; ".join(c.get("peers", ())))
        for c in checks
    )
    return table(("Measurement", "simak", "Limit", "Target", "Peers")[:columns], (line[:columns] for line in lines))


def markdown(results: dict[str, Json]) -> str:
    facts = dict.fromkeys(fact for result in results.values() for fact in result["setting"] if fact)
    parts = ["\n".join(f"- {fact}" for fact in facts)]
    for group, heading in HEADINGS.items():
        rows = [result for name, result in results.items() if name.startswith(f"{group}/")]
        races = [row for row in rows if "contenders" in row]
        checks = [check for row in rows for check in row.get("checks", ())]
        if rows:
            parts.append(f"### {heading}")
        if races and group == "speed":
            parts.append(scoreboard(races))
        elif races:
            lines = (line for race in races for line in race_lines(race))
            parts.append(table(("Workload", "simak", "Against", "Its rate", "Ratio", "Target"), lines))
        if checks:
            parts.append(checks_table(checks))
        if tables := [row["table"] for row in rows if "table" in row]:
            parts.append(table(tables[0][0], (line for lines in tables for line in lines[1:])))
    return "\n\n".join(parts)


def publish(results: dict[str, Json], page: Path) -> None:
    text = page.read_text()
    page.write_text(f"{text[: text.index(BEGIN)]}{BEGIN}\n\n{markdown(results)}\n\n{text[text.index(END) :]}")
