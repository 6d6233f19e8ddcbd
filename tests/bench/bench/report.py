"""The results: as a table, as JSON and as a chart."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Figure:
    median: float
    least: float
    most: float
    runs: int

    @staticmethod
    def of(samples: Sequence[float]) -> "Figure":
        return Figure(statistics.median(samples), min(samples), max(samples), len(samples))

    def __str__(self) -> str:
        spread = f" ({show(self.least)} to {show(self.most)})"
        return show(self.median) + (spread if self.least != self.most else "")


@dataclass
class Row:
    measure: str
    on: str
    undrift: Figure
    # The most that undrift's median may be, or with a peer the least that the ratio may be.
    target: float | None = None
    peer: str | None = None
    theirs: Figure | None = None
    details: dict[str, float] = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        return self.theirs.median / self.undrift.median if self.theirs else None

    @property
    def holds(self) -> bool | None:
        if self.target is None:
            return None
        return (
            self.undrift.median <= self.target if self.ratio is None else self.ratio >= self.target
        )


def show(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def table(rows: list[Row]) -> str:
    lines = ["| Measure | On | undrift | Peer | Ratio | Target | Holds |", "|---" * 7 + "|"]
    for row in rows:
        bound = "1/" if row.ratio else ""
        cells = [
            row.measure,
            row.on,
            str(row.undrift),
            f"{row.peer} {row.theirs}" if row.theirs else "",
            f"1/{show(row.ratio)}" if row.ratio else "",
            "" if row.target is None else f"≤ {bound}{show(row.target)}",
            {True: "yes", False: "NO", None: ""}[row.holds],
        ]
        lines.append(f"| {' | '.join(cells)} |")
    for row in (it for it in rows if it.details):
        lines += ["", f"{row.measure}:", *(f"  {v:8.3f}  {k}" for k, v in row.details.items())]
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """Bars for each measure that has peers, each measure on a scale of its own."""
    panels: dict[str, dict[str, float]] = {}
    for row in rows:
        if row.peer and row.theirs:
            bars = panels.setdefault(row.measure, {"undrift": row.undrift.median})
            bars[row.peer] = row.theirs.median
    parts, y = [], 8
    for measure, bars in panels.items():
        y += 20
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{measure}</text>')
        for name, value in bars.items():
            y += 20
            width = max(1, 480 * value / max(bars.values()))
            colour = "#1a7f37" if name == "undrift" else "#8c959f"
            parts += [
                f'<text x="130" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="138" y="{y - 12}" width="{width:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{144 + width:.0f}" y="{y}">{show(value)}</text>',
            ]
        y += 10
    head = f'width="700" height="{y + 8}" font-family="sans-serif" font-size="13"'
    ground = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', ground, *parts, "</svg>\n"]
    )


def write(rows: list[Row], folder: Path) -> None:
    results = [asdict(row) | {"ratio": row.ratio, "holds": row.holds} for row in rows]
    (folder / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    (folder / "chart.svg").write_text(chart(rows))
