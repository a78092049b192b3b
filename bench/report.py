"""Figures as a table for the terminal, and as a chart."""

from html import escape

from .compare import Table

_CHARTED = {
    "cpu_per_call_us": "CPU for each call",
    "cpu_per_burst_token_us": "CPU for each token, burst",
    "cpu_per_paced_token_us": "CPU for each token, paced",
    "first_byte_p50_ms": "Time to first byte, p50",
    "memory_per_stream_kb": "Memory for each open stream",
}
_UNITS = {"us": "µs", "ms": "ms", "kb": "KB", "mb": "MB", "seconds": "s", "usd": "$"}
_LABEL_WIDTH, _UNIT_WIDTH, _BAR_HEIGHT = 170, 190, 18
_LONGEST_RATIO = 2.5


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _heading(figure: str) -> str:
    *words, unit = figure.split("_")
    return f"{' '.join(words)} ({_UNITS[unit]})" if unit in _UNITS else " ".join([*words, unit])


def print_table(title: str, table: Table, names_across: bool) -> None:
    from rich.console import Console
    from rich.table import Table as Grid

    figures = list({figure: None for row in table.values() for figure in row})
    rows = [["", *map(_heading, figures)]]
    rows += [[name, *(_number(row.get(figure)) for figure in figures)] for name, row in table.items()]
    headings, *body = zip(*rows, strict=True) if names_across else rows
    grid = Grid(title=title, title_justify="left", box=None, min_width=len(title))
    for place, heading in enumerate(headings):
        grid.add_column(heading, justify="right" if place else "left")
    for row in body:
        grid.add_row(*row)
    Console(markup=False, highlight=False, width=10_000).print(grid, "")


def chart(ratios: Table, base: str) -> str:
    """An SVG with a bar for each ratio. One that is off the scale is cut, and keeps its number."""
    shapes: list[str] = []
    y = 30
    for figure, title in _CHARTED.items():
        shapes.append(f'<text x="12" y="{(y := y + 26)}" font-weight="bold">{title}</text>')
        for name, row in ratios.items():
            if (ratio := row.get(figure)) is not None:
                y += _BAR_HEIGHT
                width = max(1, min(ratio, _LONGEST_RATIO) * _UNIT_WIDTH)
                colour = (
                    "#0f766e" if name.startswith("weirgate") else "#475569" if name == base else "#b6c0cc"
                )
                shapes += (
                    f'<text x="{_LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                    f'<path d="M{_LABEL_WIDTH} {y - 4}h{width:.0f}" stroke="{colour}" stroke-width="13"/>',
                    f'<text x="{_LABEL_WIDTH + width + 6:.0f}" y="{y}">{ratio:.2f}</text>',
                )
    line_x = _LABEL_WIDTH + _UNIT_WIDTH
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{y + 16}" '
            'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
            f'<text x="12" y="24" font-size="14">Cost as a ratio to {escape(base)}: lower is better</text>',
            f'<path d="M{line_x} 40V{y + 6}" stroke="#94a3b8" stroke-dasharray="3"/>',
            *shapes,
            "</svg>\n",
        ]
    )
