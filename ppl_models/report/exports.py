"""A page's tables and figures for a paper: CSV, Markdown, LaTeX, PDF and SVG. Users' text stays text in each."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TextIO

import pandas as pd

from ppl_models.core import printable
from ppl_models.report.html import new_figure
from ppl_models.report.page import Answer, Chart, Page, Table

LONG = 30  # letters, from which a column of words is wrapped
IN_LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "`": r"\textasciigrave{}",
    "−": "$-$", "–": "--", "±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "≤": r"$\leq$", "@": r"\allowbreak{}@",
}  # fmt: skip
GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
for _name in GREEK.split():
    _size = "SMALL" if _name.islower() else "CAPITAL"
    IN_LATEX[unicodedata.lookup(f"GREEK {_size} LETTER {_name.upper().replace('MBD', 'MD')}")] = f"$\\{_name}$"
PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=18mm]{geometry}
\usepackage{array,booktabs,float,graphicx,iftex,longtable}
\ifPDFTeX
\usepackage[T1]{fontenc}
\usepackage{lmodern}
%s\else
\usepackage{fontspec}
\fi
\setlength{\emergencystretch}{3em}
\begin{document}"""


def with_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """With each name and each cell of text changed."""

    def changed(cell: object) -> object:
        return change(cell) if isinstance(cell, str) else cell

    frame = frame.rename(columns=changed)
    for at in [at for at, kind in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(kind)]:
        frame.isetitem(at, frame.iloc[:, at].astype(object).map(changed))
    return frame


def write_csv(frame: pd.DataFrame, path: Path | TextIO) -> None:
    with_text(frame, _not_a_formula).to_csv(path, index=False)


def _not_a_formula(cell: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    dangerous = cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if dangerous and not re.fullmatch(r"-[\d.]+([eE][+-]?\d+)?", cell) else cell


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))


def markdown_table(table: Table) -> str:
    header, *rows = (" | ".join(map(markdown_text, row)) for row in (table.header, *table.rows))
    rule = " | ".join("---" if at < table.words else "---:" for at in range(len(table.header)))
    return "".join(f"| {row} |\n" for row in (header, rule, *rows)) + f"\n{markdown_text(table.caption)}\n"


def latex_text(text: str) -> str:
    return "".join(IN_LATEX.get(letter, letter) for letter in printable(text))


def latex_table(table: Table) -> str:
    """It needs the packages array, booktabs and longtable."""
    header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in (table.header, *table.rows))
    lines = [
        r"{\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{{_columns(table)}}}",
        rf"\caption{{{latex_text(table.caption)}}} \\",
        *(r"\toprule", header, r"\midrule \endfirsthead"),
        *(r"\toprule", header, r"\midrule \endhead", r"\bottomrule \endfoot"),
        *rows,
        r"\end{longtable}}",
    ]
    return "\n".join(lines) + "\n"


def _columns(table: Table) -> str:
    """Long words share, in proportion, the part of the line that the other columns leave."""
    lengths = [max(map(len, column)) + 1 for column in zip(table.header, *table.rows, strict=True)]
    long = {at: length**0.5 for at, length in enumerate(lengths) if at < table.words and length > LONG}
    left = max(0.95 - sum(length for at, length in enumerate(lengths) if at not in long) / 115, 0.3)
    kinds = ["l" if at < table.words else "r" for at in range(len(lengths))]
    for at, weight in long.items():
        kinds[at] = rf">{{\raggedright\arraybackslash}}p{{{left * weight / sum(long.values()):.2f}\linewidth}}"
    return "".join(kinds)


def latex_figure(file: str, caption: str) -> str:
    graphics = rf"\includegraphics[width=\linewidth,height=0.85\textheight,keepaspectratio]{{{file}}}"
    return "\n".join([r"\begin{figure}[H]\centering", graphics, rf"\caption{{{latex_text(caption)}}}", r"\end{figure}"])


def latex_document(parts: list[str]) -> str:
    """pdfLaTeX knows few letters beyond Latin-1, and would stop at one. It shows their numbers instead."""
    body = "\n\n".join(parts)
    foreign = sorted({f"{ord(letter):04X}" for letter in body if ord(letter) > 0xFF})
    declared = "".join(
        rf"\ifcsname u8:\detokenize{{{chr(int(code, 16))}}}\endcsname\else"
        rf"\DeclareUnicodeCharacter{{{code}}}{{{{[}}U+{code}]}}\fi" + "\n"
        for code in foreign
    )
    return f"{PREAMBLE % declared}\n\n{body}\n\n\\end{{document}}\n"


def write_tables(tables: Mapping[str, list[Table]], folder: Path) -> None:
    """A table that is too wide for a page comes in parts, side by side. In CSV they are joined again."""
    for name, parts in tables.items():
        frames = [pd.DataFrame(list(part.rows), columns=list(part.header)) for part in parts]
        write_csv(pd.concat([frames[0], *(each.iloc[:, 1:] for each in frames[1:])], axis=1), folder / f"{name}.csv")
        (folder / f"{name}.md").write_text("\n".join(map(markdown_table, parts)), encoding="utf-8")
        (folder / f"{name}.tex").write_text("\n".join(map(latex_table, parts)), encoding="utf-8")


def write_figure(chart: Chart, stem: Path) -> str:
    """As PDF and as SVG, without dates, and with fonts that journals accept. Returns the caption."""
    from matplotlib import rc_context

    with new_figure() as figure, rc_context({"pdf.fonttype": 42}):
        caption = chart.draw(figure)
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
        figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})
    return caption


def write_documents(page: Page, figures: Mapping[Chart, tuple[str, str]], stem: Path) -> None:
    """The whole page in LaTeX and in Markdown. `figures` has each chart's file, without its suffix, and its caption."""
    latex = [rf"\section*{{{latex_text(page.title)}}}", latex_text(page.subtitle)]
    markdown = [f"# {markdown_text(page.title)}", markdown_text(page.subtitle)]
    for section in page.sections:
        blocks = [each for block in section.blocks if block for each in getattr(block, "items", [block])]
        if blocks and section.heading:
            latex.append(rf"\subsection*{{{latex_text(section.heading)}}}")
            markdown.append(f"## {markdown_text(section.heading)}")
        for block in blocks:
            in_latex, in_markdown = _both(block, figures)
            latex.append(in_latex)
            markdown.append(in_markdown)
    stem.with_suffix(".tex").write_text(latex_document(latex), encoding="utf-8")
    stem.with_suffix(".md").write_text("\n\n".join(markdown) + "\n", encoding="utf-8")


def _both(block: str | Answer | Table | Chart, figures: Mapping[Chart, tuple[str, str]]) -> tuple[str, str]:
    match block:
        case Answer():
            lead = block.question + (" " if block.question.endswith("?") else ": ") + f"{block.answer}."
            in_latex = rf"\smallskip\noindent\textbf{{{latex_text(lead)}}} {latex_text(block.detail)}"
            return in_latex, f"**{markdown_text(lead)}** {markdown_text(block.detail)}"
        case Table():
            return latex_table(block), markdown_table(block).rstrip()
        case Chart():
            file, caption = figures[block]
            return latex_figure(f"{file}.pdf", caption), f"![{file}]({file}.svg)\n\n{markdown_text(caption)}"
    return latex_text(block), markdown_text(block)
