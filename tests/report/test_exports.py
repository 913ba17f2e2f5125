import shutil
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from ppl_models.report import exports
from ppl_models.report.page import Page, Section, Table

NAMES = [
    r"a_b & 50% #1 {x} $y$ ~z^2",
    r"\input{secret}",
    "[x](y) <b>*z*</b> | `w`",
    "=1+1",
    "[first]",
    "σ² ≥ µ Größe",
    "模型",
    "^^5cinput",
]
TABLE = Table(["name", "value"], [[name, "-1.5"] for name in NAMES], "100% of them.")


def latex_as_text(source):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("LaTeX is not installed")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", source.name]
    compiled = subprocess.run(command, cwd=source.parent, capture_output=True, text=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout[-2_000:]
    assert "Overfull \\hbox" not in compiled.stdout
    return subprocess.check_output(["pdftotext", "-layout", source.with_suffix(".pdf"), "-"], text=True)


def test_names_stay_text_in_markdown():
    tokens = MarkdownIt("commonmark").enable("table").parse(exports.markdown_table(TABLE))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert ["".join(child.content for child in cell) for cell in cells][2:-1:2] == NAMES


def test_no_name_is_a_formula_in_csv_and_numbers_stay_numbers(tmp_path):
    exports.write_tables({"table": [TABLE, TABLE]}, tmp_path)
    read = pd.read_csv(tmp_path / "table.csv")
    assert list(read["name"]) == [f"'{name}" if name == "=1+1" else name for name in NAMES]
    assert (read.iloc[:, 1:] == -1.5).all(axis=None)
    assert read.shape[1] == 3


def test_names_stay_text_in_latex(tmp_path):
    exports.write_documents(Page("50% & more", "", [Section("a_b", [TABLE])]), {}, tmp_path / "page")
    text = latex_as_text(tmp_path / "page.tex")
    for words in ("50% & more", *NAMES[:5], "Größe", "[U+6A21][U+578B]", NAMES[-1]):
        assert words in text
