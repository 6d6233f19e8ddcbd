"""Draws the demo's first four scenes: undrift demo | python3 docs/draw_demo.py > docs/demo.svg"""

import sys
from xml.sax.saxutils import escape

COLUMNS = 118
COLOURS = {"person": "#ffa657", "undrift": "#7ee787", "notice": "#79c0ff"}


def text(row: int, line: str) -> str:
    colour = COLOURS.get([*line.split(), "", ""][1], "#e6edf3")
    shown = line if len(line) <= COLUMNS else line[: COLUMNS - 1] + "…"
    return f'<text x="16" y="{28 + 18 * row}" fill="{colour}">{escape(shown)}</text>'


scenes = sys.stdin.read().split("\n5. ")[0].rstrip()
lines = ["$ undrift demo", *scenes.splitlines()]
size = f'width="{32 + 7.3 * COLUMNS:.0f}" height="{30 + 18 * len(lines)}"'
font = 'font-family="ui-monospace,Menlo,Consolas,monospace" font-size="12" xml:space="preserve"'
print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>')
print('<rect width="100%" height="100%" rx="8" fill="#0d1117"/>')
print("\n".join(text(row, line) for row, line in enumerate(lines) if line))
print("</svg>")
