import csv
import datetime
import gzip
import io
import json
import unicodedata

import datasets
import openpyxl
import pandas
import pyarrow.parquet
import pytest

from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.data.rows import MAX_ROW_CHARACTERS
from hf_apneap.errors import InputError

ROWS = [
    {"text": 'Ring "Zoë", flat 2;\non 07700900123', "secret": "07700900123"},
    {"text": "Born on 1984-03-07 in León", "secret": "1984-03-07"},
    {"text": "The patient is called NA", "secret": "NA"},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(separator=",", above="", ending="\r\n"):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending)
    writer.writerows([["Text", " SECRET "], *(row.values() for row in ROWS), ["", ""]])
    return above + text.getvalue()


def workbook(*sheets, formats=()):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(list(row))
    for cell, layout in formats:
        sheet[cell].number_format = layout
    book.save(saved)
    return saved.getvalue()


def parquet():
    saved = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), saved)
    return saved.getvalue()


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def as_rows(records):
    return [{"text": record.text, "secret": record.secret} for record in records]


SHEET = [["text", "secret"], *(row.values() for row in ROWS)]
FILES = {
    "a.jsonl": LINES,
    "bom.JSONL": "\ufeff" + LINES.replace("\n", "\r\n\r\n\ufeff"),
    "lines.json": LINES,
    "array.json": json.dumps(ROWS),
    "indented.json": json.dumps(ROWS, indent=2),
    "indented.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}, indent=2),
    "columns.json": pandas.DataFrame(ROWS).to_json(),
    "comma.json": json.dumps(ROWS, indent=2)[:-2] + ",\n]\n",
    "a.jsonl.gz": gzip.compress(LINES.encode()),
    "no-ending": gzip.compress(LINES.encode()),
    "a.csv": table(),
    "semicolons.csv": table(";", above="sep=;\nSecret;\n\n"),
    "pipes.csv": table("|", ending="\n").encode("utf-8-sig"),
    "a.tsv": table("\t").encode("utf-16-be"),
    "unicode.txt": table("\t").encode("utf-16"),
    "a.xlsx": workbook([["Read me"]], [["Leaks in March"], [], *SHEET]),
    "a.parquet": parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_reads_alike(tmp_path, name):
    assert as_rows(load_records(write(tmp_path, name, FILES[name]))) == ROWS


def test_objects_read_alike(tmp_path):
    dataset = datasets.Dataset.from_list(ROWS)
    dataset.save_to_disk(tmp_path)
    sources = [
        dataset,
        dataset.with_format("numpy"),
        dataset.to_iterable_dataset(),
        dataset.to_dict(),
        tmp_path,
    ]
    for source in [*sources, pandas.DataFrame(ROWS), iter(ROWS)]:
        assert as_rows(load_records(source)) == ROWS
    with pytest.raises(InputError, match="splits train, test"):
        load_records(datasets.DatasetDict(train=dataset, test=dataset))


def test_a_hub_dataset_keeps_its_strings(tmp_path, monkeypatch):
    write(tmp_path, "repo/train.csv", "text,secret\nRing 07700900123,07700900123\n")
    write(tmp_path, "repo/test.csv", "text,secret\nBorn 1984-03-07,1984-03-07\n")
    real, asked = datasets.load_dataset_builder, []

    def builder(name, config):
        asked.append((name, config))
        return real(str(tmp_path / "repo"), cache_dir=str(tmp_path / "cache"))

    monkeypatch.setattr(datasets, "load_dataset_builder", builder)
    assert load_records("org/leaks")[0].secret == "07700900123"
    assert load_records("org/leaks:en:test")[0].secret == "1984-03-07"
    with pytest.raises(InputError, match="its splits are train, test"):
        load_records("org/leaks:dev")
    with pytest.raises(InputError, match="no such file"):
        load_records("org/leaks.csv")
    assert asked == [("org/leaks", None), ("org/leaks", "en"), ("org/leaks", None)]
    assert not [file for file in (tmp_path / "cache").rglob("*") if file.is_file() and file.stat().st_size]


def test_a_folder_is_read_in_order_and_its_file_names_stay_private(tmp_path, caplog):
    for name in ("b/2.txt", "a/1.", "README.md", ".git/config", "photo.png"):
        write(tmp_path, name, name)
    assert load_texts(tmp_path) == ["a/1.", "b/2.txt"]
    assert ".png" in caplog.text
    assert load_texts([str(tmp_path / "b/2.txt")]) == ["b/2.txt"]
    write(tmp_path, "mira-quill.jsonl", '{"text": "fine"}\n{oops\n')
    with pytest.raises(InputError, match=r"file 3 \(in order of name\), row 2") as caught:
        load_texts(tmp_path)
    assert "mira" not in str(caught.value)


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    path = write(tmp_path, "a.csv", table(above="March\n\n"))
    assert [record.row for record in load_records(path)] == [4, 5, 6]


def test_typed_cells_are_read_as_shown_or_refused(tmp_path):
    rows = [SHEET[0], ["Ring 07700900123", 7700900123], ["Born 1984-03-07", datetime.date(1984, 3, 7)]]
    path = write(tmp_path, "a.xlsx", workbook(rows, formats=[("B2", "00000000000")]))
    assert [record.secret for record in load_records(path)] == ["07700900123", "1984-03-07"]
    rows += [["Born 7/3/84", datetime.date(1984, 3, 7)], ["Card 4111111111111111", 4111111111111110]]
    with pytest.raises(InputError, match="(?s)rows 2, 5: .*number.*row 4: .*date"):
        load_records(write(tmp_path, "a.xlsx", workbook(rows)))


def test_accents_match_in_either_form_and_the_text_stays_as_the_model_saw_it():
    decomposed = unicodedata.normalize("NFD", "Zoë met José Núñez")
    for mark in ({"secret": "José Núñez"}, {"start": 8, "end": 18}):
        (record,) = load_records([{"text": decomposed, **mark}])
        assert (record.text, unicodedata.normalize("NFC", record.secret)) == (decomposed, "José Núñez")


REFUSED = {
    "no-header.csv": ("Mira has asthma,asthma\n", "no header"),
    "unquoted.csv": ("text,secret\nMira, of Leeds,Mira\n", "row 2: it has more cells"),
    "open-quote.csv": ('text,secret\n"Mira,Mira\nMira two,Mira\n', "row 2: a quotation mark opens"),
    "twice.csv": ("text,secret,secret\nMira asthma,Mira,asthma\n", "two columns"),
    "twice.jsonl": ('{"text": "Mira asthma", "secret": "Mira", "secret": "asthma"}', "same key"),
    "cut.json": (json.dumps(ROWS)[:-1], "cut short"),
    "broken.json": ('[{"text": "Mira" "secret"}]', "row 1: not valid JSON"),
    "cut.jsonl.gz": (FILES["a.jsonl.gz"][:-12], "damaged or cut short"),
    "cut.xlsx": (FILES["a.xlsx"][:900], "damaged or cut short"),
    "cut.parquet": (FILES["a.parquet"][:-20], "damaged or cut short"),
    "old.xls": (b"\xd0\xcf\x11\xe0Mira", "Save it as xlsx"),
    "sheets.xlsx": (workbook(SHEET, SHEET), "sheets 2, 3 all hold data"),
    "empty.csv": ("", "holds no secrets"),
    "deep.jsonl": ('{"text": ' + "[" * 40 + "]" * 40 + "}", "deeper than the limit of 32"),
    "deeper.json": ("[" * 200_000, "deeper than the limit of 32"),
    "long.jsonl.gz": (
        gzip.compress(b'{"text": "' + b"a" * 2 * MAX_ROW_CHARACTERS, 1),
        "longer than the limit",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unreadable_file_gets_its_cause_and_no_quotation(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message) as caught:
        load_records(write(tmp_path, name, content))
    assert "Mira" not in str(caught.value) and "asthma" not in str(caught.value)
    assert caught.value.__context__ is None


def test_a_text_passed_in_place_of_a_path_is_not_echoed():
    with pytest.raises(InputError, match="no such file") as caught:
        load_texts("Call Mira Quill on 202-555-0143 " * 20)
    assert "Mira" not in str(caught.value)


def test_a_long_json_array_is_read_whole(tmp_path):
    texts = [f"é{number} " + "x" * (number * 997 % 90_000) for number in range(100)]
    assert load_texts(write(tmp_path, "a.json", json.dumps([{"text": text} for text in texts]))) == texts


@pytest.mark.parametrize("before", [0, 100_000])
@pytest.mark.parametrize(("name", "encoding"), [("Łukasz", "cp1250"), ("José", "cp1252"), ("Şule", "cp1254")])
def test_a_doubtful_encoding_stops_the_reading_until_it_is_named(tmp_path, name, encoding, before):
    content = "text,secret\n" + "Ring Mira,Mira\n" * bool(before) + f"{'x' * 11 * before} Pan {name},{name}\n"
    path = write(tmp_path, "a.csv", content.encode(encoding))
    with pytest.raises(InputError, match="--encoding") as caught:
        load_records(path)
    assert name not in str(caught.value)
    assert load_records(path, encoding=encoding)[-1].secret == name


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("山田太郎さんの電話番号は次の通りです。" * 9, "shift_jis"),
        ("<meta charset=windows-1251> " + "x" * 2_000_000 + " José", "utf-8"),
        ("a +AGEAYgBj- b +ZeVnLIqe- c", "utf-8"),
        ("text,secret a😀", "utf-8"),
    ],
    ids=["japanese", "a late accent after markup", "not utf-7", "one emoji"],
)
def test_an_evident_encoding_needs_no_setting(tmp_path, text, encoding):
    assert load_texts(write(tmp_path, "a.txt", text.encode(encoding))) == [text]


def test_a_named_encoding_is_obeyed_and_checked(tmp_path, caplog):
    path = write(tmp_path, "a.csv", "text,secret\nMira José,José\n".encode("mac_roman"))
    assert load_records(path, encoding="mac_roman")[0].secret == "José" and not caplog.text
    with pytest.raises(InputError, match="not all of it is utf-8. Name its encoding") as caught:
        load_records(path, encoding="utf-8")
    assert caught.value.__context__ is None
    with pytest.raises(InputError, match="Unknown encoding"):
        load_records(path, encoding="klingon")


def test_a_long_cell_is_read_without_changing_the_callers_limit(tmp_path):
    limit = csv.field_size_limit()
    assert load_texts(write(tmp_path, "a.csv", "text\n" + "x" * 2 * limit)) == ["x" * 2 * limit]
    assert csv.field_size_limit() == limit


def test_a_fault_that_is_not_the_files_is_not_called_damage(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_apneap.data.files.json_rows", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        load_records(write(tmp_path, "a.jsonl", LINES))
