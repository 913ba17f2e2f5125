import numpy as np
import pandas as pd
import pyreadstat
import pytest

import ppl_models as ppl

CLEAN = pd.DataFrame(
    {
        "dose": [0, 0, 12.5, 1000, 2500],
        "response": [1.243, -0.5, 1317.25, 0.0156, 2],
        "site": ["NA", "b", "b", "None", "é"],
    }
)
TEXT = CLEAN.to_csv(index=False)
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",")
MODEL = ppl.Emax(dose="dose", response="response", covariates=["site"])


def digest(path, **options):
    return MODEL.bind(ppl.read_table(path, MODEL.column_names, **options)).data_hash()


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
    assert digest(path) == MODEL.bind(CLEAN).data_hash()


WRITERS = {
    "xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda path: CLEAN.set_index("site").to_parquet(path),
    "xpt": lambda path: pyreadstat.write_xport(CLEAN.rename(columns=str.upper), str(path), file_format_version=5),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"data.{suffix}")
    assert digest(path) == MODEL.bind(CLEAN).data_hash()


@pytest.mark.parametrize(
    ("content", "cause", "option", "first"),
    [
        ("dose;response\n1,500;2\n3;4\n", r"line 2: '1,500'.*--decimal", {"decimal": ","}, 1.5),
        ("dose;response\n1.500;2\n3;4\n", r"line 2: '1.500'.*--decimal", {"decimal": ","}, 1500),
        ('dose,response\n"1,500",2\n3,4\n', "--decimal", {"decimal": "."}, 1500),
        ("dose,response,µ\n7,2,1\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, 7),
        ("dose\tresponse\n7\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, 7),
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
    assert digest(path, sheet="week 4") == MODEL.bind(CLEAN).data_hash()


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
