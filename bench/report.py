"""Turns results into Markdown, and puts it between the markers of a page."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bench.worker import Json

BEGIN, END = "<!-- bench/run: begin -->", "<!-- bench/run: end -->"
HEADINGS = {
    "core": "Core workloads",
    "task": "Text tasks",
    "mechanism": "Each against doing without it",
    "serve": "Serving",
}
LEGEND = (
    "Each figure is the median of the rounds, with the lowest and highest in brackets. A ratio is simak's rate over "
    "the other's in the same round. simak runs in `bf16`, and each peer in the mode that won a trial."
)


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(2 - math.floor(math.log10(value)), 0)}f}"


def spread(values: Sequence[float], unit: str = "") -> str:
    return f"{figure(statistics.median(values))}{unit} ({figure(min(values))}–{figure(max(values))})"


def verdict(met: bool) -> str:
    return "met" if met else "**not met**"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *lines))


def rate_of(contender: Json, unit: str = "") -> str:
    wait = contender.get("first token")
    return spread(contender["rates"], unit) + (f"; 99% of first tokens within {figure(wait)} s" if wait else "")


def race_lines(race: Json) -> Iterator[list[str]]:
    simak, *rivals = race["contenders"]
    start = [race["title"], rate_of(simak, f" {race['unit']}")]
    for rival in rivals:
        target = f"{rival['target']:g}x: " if rival["target"] else ""
        if "error" in rival:
            yield [*start, rival["name"], "would not run", "", target and target + "unmeasured"]
        else:
            ratios = [ours / theirs for ours, theirs in zip(simak["rates"], rival["rates"], strict=False)]
            name = ", ".join([rival["name"], *rival["notes"]])
            # A peer's server must not be beaten at the cost of the wait for a first token.
            as_prompt = (rival["target"] or 0) <= 1 or simak.get("first token", 0) <= rival.get("first token", 0)
            met = target and target + verdict(statistics.median(ratios) >= rival["target"] and as_prompt)
            yield [*start, name, rate_of(rival), spread(ratios, "x"), met]
        start = ["", ""]


def markdown(results: dict[str, Json]) -> str:
    facts = dict.fromkeys(fact for result in results.values() for fact in result["setting"])
    parts = ["\n".join(f"- {fact}" for fact in facts), LEGEND]
    for group, heading in HEADINGS.items():
        rows = [result for name, result in results.items() if name.startswith(f"{group}/")]
        races = [line for row in rows if "contenders" in row for line in race_lines(row)]
        checks = [check for row in rows for check in row.get("checks", ())]
        if rows:
            parts.append(f"### {heading}")
        if races:
            parts.append(table(("Workload", "simak", "Against", "Its rate", "Ratio", "Target"), races))
        if checks:
            lines = ((c["title"], c["measured"], c["limit"], verdict(c["met"]) if c["limit"] else "") for c in checks)
            parts.append(table(("Measurement", "simak", "Limit", "Target"), lines))
    return "\n\n".join(parts)


def publish(results: dict[str, Json], page: Path) -> None:
    text = page.read_text()
    page.write_text(f"{text[: text.index(BEGIN)]}{BEGIN}\n\n{markdown(results)}\n\n{text[text.index(END) :]}")
