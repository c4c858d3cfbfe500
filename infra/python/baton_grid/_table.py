"""Tables for notebooks and prompts. Whatever is in a cell stays text."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

MOST_ROWS = 50
_MOST_CHARACTERS = {"html": 200, "text": 60}


def _shown(value: Any, most: int) -> str:
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    cut = text if len(text) <= most else f"{text[: most - 3]}..."
    # Control characters act on a terminal, and a lone surrogate cannot be sent to a notebook.
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in cut)


def _escaped(value: Any) -> str:
    # Jupyter would typeset what stands between two dollar signs of one text node.
    return html.escape(_shown(value, _MOST_CHARACTERS["html"])).replace("$", "<span>$</span>")


class Table:
    def __init__(self, header: Sequence[str], rows: Iterable[Sequence[Any]], notes: Iterable[str] = ()) -> None:
        self._header = header
        self._rows = list(rows)
        self._notes = list(notes)

    def html(self) -> str:
        def row(tag: str, cells: Sequence[Any]) -> str:
            return "<tr>" + "".join(f'<{tag} style="text-align: left">{_escaped(c)}</{tag}>' for c in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in self._rows)
        table = f"<table><thead>{row('th', self._header)}</thead><tbody>{body}</tbody></table>" if body else ""
        notes = "".join(f"<p>{_escaped(note)}</p>" for note in self._notes)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'

    def text(self) -> str:
        rows = [[_shown(cell, _MOST_CHARACTERS["text"]) for cell in row] for row in [self._header, *self._rows]]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] if self._rows else []
        return "\n".join(lines + [_shown(note, _MOST_CHARACTERS["html"]) for note in self._notes])


def row_notes(count: int) -> list[str]:
    if count > MOST_ROWS:
        return [f"The first {MOST_ROWS} of {count} jobs."]
    return [] if count else ["No jobs."]
