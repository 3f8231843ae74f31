"""Draws the Parquet table of docs/benchmarks.md as docs/reading.svg: `python -m benchmarks.chart`."""

import html
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LABEL, BAR, ROW = 350, 420, 34  # pixels
COLOURS = {"colops": "#1a7f5a", "pylibcudf": "#9aa0a6"}


def chart() -> str:
    section = (DOCS / "benchmarks.md").read_text(encoding="utf-8").partition("## Parquet")[2].partition("\n### ")[0]
    rows = re.findall(r"^\| (.+?) \| ([\d.]+) ms \| ([\d.]+) ms \|", section, re.M)
    parts = [
        f'<text x="{LABEL + 90 * n}" y="16" fill="{c}">&#9632; {name}</text>'
        for n, (name, c) in enumerate(COLOURS.items())
    ]
    for number, (name, *times) in enumerate(rows):
        top = 28 + ROW * number
        parts.append(
            f'<text x="{LABEL - 8}" y="{top + 17}" text-anchor="end">{html.escape(name.replace("`", ""))}</text>'
        )
        for place, (time, colour) in enumerate(zip(times, COLOURS.values(), strict=True)):
            y, width = top + 13 * place, BAR * float(time) / max(map(float, times))  # each pair has its own scale
            parts.append(f'<rect x="{LABEL}" y="{y}" width="{width:.0f}" height="12" fill="{colour}"/>')
            parts.append(f'<text x="{LABEL + width + 4:.0f}" y="{y + 10}" font-size="11">{time} ms</text>')
    size = f'width="{LABEL + BAR + 60}" height="{28 + ROW * len(rows)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "reading.svg").write_text(chart(), encoding="utf-8")
