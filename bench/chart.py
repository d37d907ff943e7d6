"""Draws docs/performance.svg from the table of convolutional networks in docs/performance.md."""

from common import ROOT

SERIES = {
    "Compiled": ("#b8bec6", "torch.compile, the network alone"),
    "Convolutions alone": ("#6d7886", "cuDNN, the convolutions alone"),
    "Besra": ("#d9531e", "Besra, pixels to boxes"),
    "Floor": ("#f3c4ad", "The hardware's floor"),
}
WIDTH, LEFT, LONGEST, TOP, BAR, GAP = 780, 220, 490, 66, 11, 12


def read_table(page: str) -> list[dict[str, str]]:
    table = next(block for block in page.split("\n\n") if "| Convolutions alone |" in block)
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return [dict(zip(header, row)) for row in rows]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{words}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return (
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="{BAR - 1}" fill="{colour}"/>'
    )


def draw(rows: list[dict[str, str]]) -> str:
    title = "Milliseconds per batch on an H100 in FP16. Each group has its own scale."
    parts, x, y = [text(16, 24, title, ' font-size="14" font-weight="bold"')], 16.0, TOP
    for colour, meaning in SERIES.values():
        parts += [bar(x, 38, BAR, colour), text(x + BAR + 5, 47, meaning)]
        x += 36 + 5.8 * len(meaning)
    for row in rows:
        name = f"{row['Model']} at {row['Size']}, batch {row['Batch']}"
        parts.append(text(LEFT - 10, y + 2 * BAR + 3, name, ' text-anchor="end"'))
        times = {column: float(row[column]) for column in SERIES if row[column]}
        for column, time in times.items():
            length = LONGEST * time / max(times.values())
            parts += [bar(LEFT, y, length, SERIES[column][0])]
            parts += [text(LEFT + length + 4, y + BAR - 2, row[column], ' font-size="10"')]
            y += BAR
        y += GAP
    size = f'width="{WIDTH}" height="{y}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    page = ROOT / "docs/performance.md"
    page.with_suffix(".svg").write_text(draw(read_table(page.read_text())))
