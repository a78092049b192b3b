"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Sequence

from ..core.json import Json

# A cell may also start after a semicolon or a tab, where a locale splits on those instead of commas.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*+[=+\-@＝＋－＠])")


def to_csv(columns: Sequence[str], rows: list[Json]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    for row in rows:
        cells = (row[name] for name in columns)
        writer.writerow([_FORMULA_START.sub(r"\1'", c) if isinstance(c, str) else c for c in cells])
    return text.getvalue()
