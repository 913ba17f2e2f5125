"""A page as plain text."""

import textwrap
from functools import partial

from rich.cells import cell_len

from ppl_models.core import printable
from ppl_models.report.page import Answer, Answers, Block, Page, Table

WIDTH = 100


def render(page: Page) -> str:
    parts = [f"{_wrap(page.title)}\n{_wrap(page.subtitle)}"]
    for section in page.sections:
        if blocks := [text for block in section.blocks if block and (text := _block(block))]:
            heading = f"{printable(section.heading)}\n{'-' * len(section.heading)}\n" if section.heading else ""
            parts.append(heading + "\n\n".join(blocks))
    return "\n\n".join(parts)


def _wrap(text: str, indent: str = "") -> str:
    indents = partial(textwrap.fill, initial_indent=indent, subsequent_indent=indent)
    return indents(printable(text), WIDTH, break_on_hyphens=False)


def _block(block: Block) -> str:
    match block:
        case str():
            return _wrap(block)
        case Answer():
            separator = " " if block.question.endswith("?") else ": "
            return f"{_wrap(block.question + separator + block.answer)}\n{_wrap(block.detail, '    ')}".rstrip()
        case Answers():
            return "\n".join(map(_block, block.items))
        case Table():
            return table(block)
    return ""


def table(block: Table) -> str:
    cells = [[printable(cell) for cell in row] for row in (block.header, *block.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [cell + gaps[at] if at < block.words else gaps[at] + cell for at, cell in enumerate(row)]
        return "  ".join(padded).rstrip()

    return "\n".join([*map(line, cells), _wrap(block.caption)]).rstrip()
