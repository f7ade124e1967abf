"""The scoreboard as a picture: a line for each workload, and a mark for simak's ratio to the best peer."""

import math
from collections.abc import Sequence
from html import escape

from bench.report import figure, peers_of, ratio
from bench.worker import Json

LEFT, WIDTH, TOP, LINE = 440, 400, 56, 17
TICKS = (0.5, 1, 2, 4, 8, 16)
#: Each precision has a shape of its own, for those who cannot tell the colours apart.
MARKS = {
    "bf16": '<circle r="4.5" fill="#0072b2"/>',
    "int8": '<path d="M-4-4h8v8h-8z" fill="#e69f00"/>',
    "int4": '<path d="M0-5l5 9h-10z" fill="#009e73"/>',
}


def x_of(value: float) -> float:
    place = math.log(value / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return LEFT + WIDTH * min(max(place, 0), 1)


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def mark(x: float, y: float, precision: str, tip: str) -> str:
    return f'<g transform="translate({x:.0f} {y:.0f})" opacity=".85"><title>{tip}</title>{MARKS[precision]}</g>'


def svg(races: Sequence[Json]) -> str:
    races = [race for race in races if peers_of(race)]
    titles = dict.fromkeys(race["title"].replace("`", "") for race in races)
    heights = {title: TOP + LINE * index for index, title in enumerate(titles)}
    width, bottom = LEFT + WIDTH + 20, TOP + LINE * len(heights)
    parts = [text(LEFT - 10, 16, "simak's speed over the best peer's", "end")]
    for index, precision in enumerate(MARKS):
        parts += [
            mark(LEFT + 10 + 70 * index, 16, precision, precision),
            text(LEFT + 20 + 70 * index, 16, precision, "start"),
        ]
    for title, y in heights.items():
        parts += [text(LEFT - 10, y, title, "end"), f'<path d="M{LEFT} {y}h{WIDTH}" stroke="#eee"/>']
    for tick in TICKS:
        parts.append(
            f'<path d="M{x_of(tick):.0f} {TOP - 10}V{bottom}" stroke="{"#555" if tick in (1, 2) else "#ddd"}"/>'
        )
        parts.append(text(x_of(tick), TOP - 20, f"{tick:g}x", "middle"))
    for race in races:
        best = peers_of(race)[0]
        tip = f"{figure(ratio(race, best))}x {escape(best['name'])}"
        parts.append(mark(x_of(ratio(race, best)), heights[race["title"].replace("`", "")], race["precision"], tip))
    size = f'width="{width}" height="{bottom}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([start, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
