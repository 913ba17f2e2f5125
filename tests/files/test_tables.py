import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_models as ppl

CLEAN = pd.DataFrame(
    {
        "dose": [0, 0, 12.5, 1000, 2500],
        "response": [1.243, -0.5, 1317.25, 0.0156, 2],
        "site": ["Na", "b", "b", "None", "é"],
    }
)
TEXT = CLEAN.to_csv(index=False)
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",")
MODEL = ppl.Emax(dose="dose", response="response", covariates=["site"])


def digest(path, **options):
    return MODEL.bind(ppl.read_table(path, MODEL.column_names, **options)).table.digest()


TEXTS = {
    "clean": TEXT,
    "tabs": TEXT.replace(",", "\t"),
    "semicolons and decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands": EUROPEAN.replace("1317,25", "1.317,25").replace("1000,0", "1.000").replace("2500,0", "2 500"),
    "quoted thousands": TEXT.replace("1317.25", '"1,317.25"').replace("1000.0", '"1,000"'),
    "byte-order mark and Windows line ends": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "blank rows": "\n" + TEXT.replace("\n", "\n,,\n\n"),
    "title": "Dose, response and site; study 7\ndose\n\n" + TEXT,
    "padded title": "sep=;\nStudy 7;;\n" + EUROPEAN,
    "spaces and case": TEXT.replace(",", " , ").replace("dose", " DOSE").replace("site", "Site"),
    "an index and a trailing delimiter": CLEAN.to_csv().replace("\n", ",\n"),
    "a true minus sign": TEXT.replace("-", "−"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    (path := tmp_path / "data.csv").write_bytes(TEXTS[name].encode())
    assert digest(path) == MODEL.bind(CLEAN).table.digest()


WRITERS = {
    "xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda path: CLEAN.set_index("site").to_parquet(path),
    "csv.gz": lambda path: CLEAN.to_csv(path, index=False),
    "dta": lambda path: CLEAN.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(CLEAN, str(path)),
    "xpt": lambda path: pyreadstat.write_xport(CLEAN.rename(columns=str.upper), str(path), file_format_version=5),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"data.{suffix}")
    assert digest(path) == MODEL.bind(CLEAN).table.digest()


@pytest.mark.parametrize(
    ("content", "cause", "option", "first"),
    [
        ("dose;response\n1,500;2\n3;4\n", r"line 2: '1,500'.*--decimal", {"decimal": ","}, 1.5),
        ("dose;response\n1.500;2\n3;4\n", r"line 2: '1.500'.*--decimal", {"decimal": ","}, 1500),
        ('dose,response\n"1,500",2\n3,4\n', "--decimal", {"decimal": "."}, 1500),
        ("dose\tresponse\n7\t2\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, 7),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, content, cause, option, first):
    (path := tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ppl.InputError, match=cause):
        ppl.read_table(path)
    assert float(ppl.read_table(path, **option)["dose"].iloc[0]) == first


def test_a_workbook_with_two_candidate_sheets_is_ambiguous(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="Read me")
        CLEAN.to_excel(book, sheet_name="Week 4", index=False)
        CLEAN[:3].to_excel(book, sheet_name="Week 8", index=False)
    with pytest.raises(ppl.InputError, match=r"'Week 4', 'Week 8'.*--sheet"):
        digest(path)
    assert digest(path, sheet="week 4") == MODEL.bind(CLEAN).table.digest()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (TEXT.replace("12.5", "12,5"), "line 4 has 4 cell"),
        (TEXT + "Source: the sponsor\n", "line 7 has 1 cell"),
        (TEXT.replace(",b\n", ',"b\n', 1), "quote opened on line 3"),
        (TEXT.replace("site", "dose"), "More than one column is named 'dose'"),
        ("title\n\n" + TEXT.replace("12.5", ""), "'dose' has no value in line 6"),
        ("dose,response,site," + ",".join(f"c{n}" for n in range(10_000)), "limits"),
        ("dose,response,site\n" + "\n" * 5_100_000, "limits"),
    ],
    ids=range(8),
)
def test_a_broken_file_gets_one_message(tmp_path, content, cause):
    (path := tmp_path / "data.csv").write_text(content, encoding="utf-8")
    with pytest.raises(ppl.InputError, match=cause):
        digest(path)


@pytest.mark.parametrize("suffix", [*WRITERS, "csv"])
def test_a_damaged_or_missing_file_is_an_input_error(tmp_path, suffix):
    with pytest.raises(ppl.InputError, match="No such file"):
        ppl.read_table(path := tmp_path / f"data.{suffix}")
    path.write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(ppl.InputError, match="data"):
        ppl.read_table(path)


def test_a_comma_in_a_label_does_not_turn_doses_into_thousands(tmp_path):
    (path := tmp_path / "data.csv").write_text('dose,response,site\n0,1,"1,2"\n1.250,2,"3,4"\n')
    with pytest.raises(ppl.InputError, match=r"'1\.250'.*--decimal"):
        digest(path)


def test_a_header_of_numbers_is_still_the_header(tmp_path):
    (path := tmp_path / "data.csv").write_text("id,24,48\na,1,2\nc,NA,NA\nd,5,6\n")
    assert ppl.read_table(path).shape == (3, 3)


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ","), ("utf-16", "\t"), ("utf-8", ";")])
def test_excels_text_formats_need_no_encoding(tmp_path, encoding, delimiter):
    CLEAN.to_csv(path := tmp_path / "data.txt", sep=delimiter, encoding=encoding, index=False, lineterminator="\r\n")
    assert digest(path) == MODEL.bind(CLEAN).table.digest()


STATISTICAL = {
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
}


@settings(max_examples=60)
@given(st.sampled_from(list(STATISTICAL)), st.integers(1, 45), st.integers(1, 40))
def test_every_row_that_was_written_is_read(tmp_path, suffix, rows, width):
    """Blank text at the end of a transport file looks like its padding."""
    frame = pd.DataFrame({"DOSE": np.arange(rows) * 1.0, "NOTE": ["x" * width] + [""] * (rows - 1)})
    STATISTICAL[suffix](frame, str(path := tmp_path / f"data.{suffix}"))
    assert ppl.read_table(path)["DOSE"].tolist() == frame["DOSE"].tolist()


@pytest.mark.parametrize(
    ("name", "rows"),
    {
        "four_arms.xpt": 4,
        "forty_rows.xpt": 40,
        "excel_windows.csv": 24,
        "excel_unicode.txt": 24,
        "trial.dta": 24,
        "trial.sav": 24,
    }.items(),
)
def test_files_that_lost_rows_or_were_refused(faults, name, rows):
    assert len(ppl.read_table(faults / name)) == rows


def test_a_transport_file_that_is_cut_or_holds_two_data_sets_is_refused(tmp_path):
    WRITERS["xpt"](path := tmp_path / "data.xpt")
    whole = path.read_bytes()
    for content, cause in ((whole[:-50], "not a whole"), (whole + whole[240:], "2 data sets")):
        path.write_bytes(content)
        with pytest.raises(ppl.InputError, match=cause):
            ppl.read_table(path)


def test_codes_with_labels_or_stored_as_a_category_are_a_category(tmp_path):
    frame = ppl.simulate_emax(seed=1).assign(site=[3, 1, 2] * 8)
    labels = {"site": {1: "north", 2: "east", 3: "south"}, "dose": dict.fromkeys(frame["dose"], "any")}
    pyreadstat.write_sav(frame, str(tmp_path / "data.sav"), variable_value_labels=labels)
    frame.astype({"site": "category"}).to_parquet(tmp_path / "data.parquet")
    assert MODEL.bind(ppl.read_table(tmp_path / "data.sav")).mean.encoder.terms == ["site[east]", "site[south]"]
    assert MODEL.bind(ppl.read_table(tmp_path / "data.parquet")).mean.encoder.terms == ["site[2]", "site[3]"]


def test_labels_decide_what_a_code_means(tmp_path):
    frame = pd.DataFrame({"dose": [1, 2, 1, 2], "y": [0, 0, 1, 0], "sex": [1, 1, 1, 2]})
    labels = {"dose": {1: "Placebo", 2: "10 mg"}, "y": {0: "Yes", 1: "No"}, "sex": {1: "F", 2: "M"}}
    pyreadstat.write_dta(frame, str(path := tmp_path / "data.dta"), variable_value_labels=labels)
    with pytest.raises(ppl.InputError, match="1 stands for 'Placebo'"):
        ppl.Emax(dose="dose", events="y").bind(ppl.read_table(path))
    assert ppl.Logistic(outcome="y", where={"sex": "F"}).bind(ppl.read_table(path)).rows["outcome"].tolist() == [
        [1, 1, 0]
    ]


@pytest.mark.parametrize("ditto", [(1, 2), (1, 4), (0, 3)])
def test_ditto_marks_do_not_swallow_rows_but_a_note_may_have_lines(tmp_path, ditto):
    lines = [f"{at}\t{at / 2}\t" + '"' * (at in ditto) for at in range(6)]
    (path := tmp_path / "data.tsv").write_text("\n".join(["dose\tresponse\tnote", *lines]))
    with pytest.raises(ppl.InputError, match=f"quote opened on line {ditto[0] + 2}"):
        ppl.read_table(path)
    path.write_text('arm,sex,y\na,F,yes\n",M,no\nb,F,no\n",M,yes\n')
    with pytest.raises(ppl.InputError, match="quote opened on line 3"):
        ppl.read_table(path)
    CLEAN.assign(note="first, then\nsecond, and third, last").to_csv(path, index=False)
    assert len(ppl.read_table(path)) == 5


@pytest.mark.parametrize("blank", ["NA", "."])
def test_na_in_a_text_files_category_is_ambiguous(tmp_path, blank):
    ppl.simulate_emax(seed=1).assign(site=["a", "b", blank] * 8).to_csv(path := tmp_path / "data.csv", index=False)
    with pytest.raises(ppl.InputError, match=r"'site' has .* in lines 4, 7.*--drop-incomplete.*--keep-na"):
        digest(path)
    assert len(MODEL.replace(drop_incomplete=True).bind(ppl.read_table(path)).table.frame()) == 16
    assert len(MODEL.bind(ppl.read_table(path, keep_na=True)).mean.encoder.terms) == 2
    assert len(MODEL.replace(reference={"site": blank}).bind(ppl.read_table(path)).mean.encoder.terms) == 2


def test_na_in_an_outcome_is_no_label(faults):
    frame, model = ppl.read_table(faults / "r_missing_outcome.csv"), ppl.Logistic(outcome="success")
    with pytest.raises(ppl.InputError, match="'success' has 'NA' in lines 5"):
        model.bind(frame)
    assert len(model.replace(drop_incomplete=True).bind(frame).table.frame()) == (frame["success"] != "NA").sum()


def test_a_column_without_a_name_is_not_lost(tmp_path):
    frame, model = ppl.simulate_logistic(60, seed=1), ppl.Logistic(outcome="success")
    for name, place in (("mechanism", "after 'efficacy'"), ("efficacy", "at the start")):
        frame.rename(columns={name: ""}).to_csv(path := tmp_path / "data.csv", index=False)
        with pytest.raises(ppl.InputError, match=f"column {place} has no name"):
            model.bind(ppl.read_table(path))
    frame.to_csv(path)
    assert len(model.bind(ppl.read_table(path)).mean.encoder.terms) == 3


def test_a_footnote_a_merged_header_and_the_word_placebo(faults):
    model = ppl.Emax(dose="dose", response="response", drop_incomplete=True)
    hashes = {
        model.bind(ppl.read_table(faults / name)).table.digest()
        for name in ("footnote.xlsx", "placebo_word.csv", "trial.dta")
    }
    assert len(hashes) == 1
    for columns in ((), ["dose", "mean", "sd", "n"]):
        assert ppl.read_table(faults / "merged_header.xlsx", columns).to_dict("list") == {
            "dose": [0, 5, 20],
            "mean": [1, 2, 3],
            "sd": [2] * 3,
            "n": [30] * 3,
        }


@pytest.mark.parametrize("column", "BC")
@pytest.mark.parametrize(
    ("cell", "cause"), [("#DIV/0!", "#DIV/0! is a spreadsheet's error"), (datetime.date(2026, 1, 2), "is a date")]
)
def test_a_spreadsheets_error_or_date_is_named(tmp_path, column, cell, cause):
    CLEAN.to_excel(path := tmp_path / "data.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    book.active[f"{column}3"] = cell
    book.save(path)
    with pytest.raises(ppl.InputError, match=f"line 3: .*{cause}"):
        MODEL.replace(drop_incomplete=True).bind(ppl.read_table(path))


def test_rs_own_format_and_a_deeply_nested_analysis_get_advice(tmp_path):
    (tmp_path / "data.rds").write_bytes(b"\x1f\x8b")
    with pytest.raises(ppl.InputError, match=r"write\.csv"):
        ppl.read_table(tmp_path / "data.rds")
    (tmp_path / "deep.toml").write_text("a = " + "[" * 200_000 + "]" * 200_000)
    with pytest.raises(ppl.InputError, match="too deeply"):
        ppl.load(tmp_path / "deep.toml")
