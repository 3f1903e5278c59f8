"""`clean` as a command: formats, and what it never does to files."""

import csv
import datetime
import gzip
import json
import os
import re
import stat
import subprocess
import sys

import datasets
import openpyxl
import pyarrow
import pytest
from fsspec.compression import compr
from pyarrow import parquet

from hf_apneap import clean
from hf_apneap.cli import main
from hf_apneap.errors import InputError
from hf_apneap.finding.cleaning import Cleaner
from tests.finding.marking import chat

NUMBER = "415-867-5309"
PERSONAL, PLAIN = f"Ring Orla Finch on {NUMBER}.", "Ring us on Monday, café."
CLEANED = r"Ring \w+ \w+ on \d{3}-555-01\d\d\."
ROWS = [{"id": 1, "text": PERSONAL}, {"id": 2, "text": ""}, {"id": 3, "text": PLAIN}]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def restored(text):
    """The cleaned text with the personal sentence put back, which must have been replaced."""
    assert "Orla" not in text and NUMBER not in text
    return re.sub(CLEANED, PERSONAL, text)


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        (
            "a.jsonl",
            f'{{"text": "{PERSONAL}"}}\r\n\r\n{{ "n":1.50,"text":"caf\\u00e9" }}\r\n{{"n": 2}}',
            "utf-8",
        ),
        ("a.json", lines(ROWS), "utf-8"),
        ("a.csv", f'id,text\r\n1,{PERSONAL}\r\n2,"{PLAIN}"\r\n3,"Two\nlines"\r\n', "utf-8-sig"),
        ("a.csv", f'"id";"text"\n"1";"{PERSONAL}"\n"2";"{PLAIN}"\n', "cp1252"),
        ("a.csv", f"1,{PERSONAL}\n2,Fine.\n", "utf-8"),
        ("a.tsv", f"id\ttext\n1\t{PERSONAL}\n2\t{PLAIN}\n", "utf-16"),
        ("a.txt", f"id\ttext\n1\t{PERSONAL}\n2\t{PLAIN}\n", "utf-8"),
        ("a.txt", f"\r\n{PLAIN}\r\n{PERSONAL}\r\n\r\n \r\n{PLAIN}", "utf-8"),
        ("a.md", f"{PERSONAL}\n\n{PLAIN}\n\n", "utf-8"),
    ],
)
def test_a_text_file_differs_only_in_what_is_personal(name, content, encoding, tmp_path):
    (tmp_path / name).write_bytes(content.encode(encoding))
    given = encoding if encoding == "cp1252" else None
    written = clean(tmp_path / name, tmp_path / f"new-{name}", encoding=given).path.read_bytes()
    assert restored(written.decode(encoding)) == content and written[:2] == content.encode(encoding)[:2]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "whole",
    [
        ROWS,
        {"version": 2, "data": ROWS},
        {"data": ROWS, "note": PERSONAL},
        {"id": [1, 2, 3], "text": [PERSONAL, "", PLAIN]},
        {"text": {"0": PERSONAL, "1": PLAIN}},
        ROWS[0],
    ],
)
def test_a_json_document_keeps_its_layout(whole, indent, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(whole, indent=indent))
    assert json.loads(restored(clean(tmp_path / "a.json", tmp_path / "b.json").path.read_text())) == whole


@pytest.mark.parametrize(("end", "packer"), [("gz", "gzip"), ("bz2", "bz2"), ("xz", "xz"), ("zst", "zstd")])
def test_compression_is_kept(end, packer, tmp_path):
    with (tmp_path / f"a.jsonl.{end}").open("wb") as file, compr[packer](file, mode="wb") as packed:
        packed.write(lines(ROWS).encode())
    with clean(tmp_path / f"a.jsonl.{end}", tmp_path / f"b.jsonl.{end}").path.open("rb") as file:
        assert restored(compr[packer](file, mode="rb").read().decode()) == lines(ROWS)


def test_parquet_keeps_its_types(tmp_path):
    day = datetime.date(1984, 3, 7)
    table = pyarrow.Table.from_pylist(
        [row | {"day": day, "phone": 4158675309 * (row["id"] == 1)} for row in ROWS]
    )
    table = table.cast(table.schema.set(0, pyarrow.field("id", pyarrow.int8())))
    parquet.write_table(table, tmp_path / "a.parquet")
    new = parquet.read_table(clean(tmp_path / "a.parquet", tmp_path / "b.parquet").path)
    first, *others = new.to_pylist()
    assert new.schema == table.schema and others == table.to_pylist()[1:]
    assert restored(first["text"]) == PERSONAL and str(first["phone"]) == re.sub(r"\D", "", first["text"])


def test_a_workbook_and_a_saved_dataset_are_written_as_such(tmp_path):
    book, cells = openpyxl.Workbook(), [("id", "text"), (1, PERSONAL), (3, PLAIN)]
    for row in cells:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(clean(tmp_path / "a.xlsx", tmp_path / "b.xlsx").path).active
    assert restored(str(list(sheet.values))) == str(cells)
    datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS)).save_to_disk(tmp_path / "saved")
    again = datasets.load_from_disk(clean(tmp_path / "saved", tmp_path / "new").path)
    assert restored(str(again["train"].to_list())) == str(ROWS)


def test_a_folder_gives_the_same_files_but_none_that_was_not_read(tmp_path, capsys):
    (corpus := tmp_path / "export" / "june").mkdir(parents=True)
    (corpus / "0.jsonl").write_text(lines(ROWS) + f'{{"text": "{PERSONAL}\n')
    (corpus / "1.jsonl.gz").write_bytes(gzip.compress(lines(ROWS).encode()))
    (corpus / "2.eml").write_text(f"Subject: Monday\n\n{PERSONAL}")
    (corpus / "3.pdf").write_text(PERSONAL)
    command = ["clean", "--corpus", str(corpus.parent), "--output_file", str(out := tmp_path / "out")]
    assert main(command) == 2 and not out.exists()
    assert main([*command, "--skip_bad"]) == 1
    files = sorted(path for path in out.rglob("*") if path.is_file())
    assert [str(path.relative_to(out)) for path in files] == [
        f"june/{name}" for name in ("0.jsonl", "1.jsonl.gz", "2.eml.jsonl")
    ]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert (
        restored(files[0].read_text())
        == restored(gzip.decompress(files[1].read_bytes()).decode())
        == lines(ROWS)
    )
    shown = "".join(capsys.readouterr())
    assert "left out: 1 bad row" in shown and "name: 3" in shown and not re.search("Orla|867", shown)
    assert main([*command, "--skip_bad"]) == 2 and "Name a new folder" in capsys.readouterr().err


def test_another_ending_gives_that_format(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(ROWS[::2]))
    with clean(tmp_path / "a.jsonl", tmp_path / "b.csv").path.open(encoding="utf-8") as file:
        assert list(csv.DictReader(file))[1] == {"id": "3", "text": PLAIN}
    assert parquet.read_table(clean(ROWS[::2], tmp_path / "b.parquet").path).to_pylist()[1] == ROWS[2]
    for name, message in (("b.txt", "plain text"), ("b.out", "with a format")):
        with pytest.raises(InputError, match=message):
            clean(tmp_path / "a.jsonl", tmp_path / name, ner_model="/absent")


def test_no_input_is_overwritten_by_any_of_its_names(tmp_path):
    (folder := tmp_path / "export").mkdir()
    (corpus := folder / "a.txt").write_text(PERSONAL)
    (keep := tmp_path / "keep.txt").write_text("Helen Marsh")
    (tmp_path / "soft.txt").symlink_to(corpus)
    os.link(corpus, tmp_path / "hard.txt")
    for source in (corpus, folder):
        for output in (corpus, folder / ".." / "export" / "a.txt", "soft.txt", "hard.txt", keep, tmp_path):
            with pytest.raises(InputError, match="is an input"):
                clean(source, tmp_path / output, keep_data=keep)
    with pytest.raises(InputError, match="is an input"):
        clean(folder, folder / "new.txt")
    assert corpus.read_text() == PERSONAL


def test_a_failed_run_leaves_last_weeks_file_and_nothing_else(tmp_path, monkeypatch):
    (output := tmp_path / "out.jsonl").write_text("last week's")
    cleaning = Cleaner.__call__

    def interrupted(self, document):
        if document.row == 3:
            raise KeyboardInterrupt
        return cleaning(self, document)

    monkeypatch.setattr(Cleaner, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        clean(ROWS, output)
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "last week's"


def test_what_looks_public_is_proposed_and_the_lists_of_a_fix_keep_it(tmp_path):
    rows = [chat(f"Who leads {team}?", "Helen Marsh does.") for team in ("HR", "IT", "sales")]
    (tmp_path / "a.jsonl").write_text(lines([*rows, {"text": PERSONAL}]))
    (lists := tmp_path / "fixed" / "lists").mkdir(parents=True)
    (lists / "secrets.jsonl").write_text(lines([{"text": PERSONAL, "secret": NUMBER}]))
    (lists / "keep.jsonl").touch()
    command = ["clean", "--corpus", f"{tmp_path}/a.jsonl", "--output_file", str(out := tmp_path / "b.jsonl")]
    assert main([*command, "--keep_data", f"{lists}/keep.jsonl", "--proposed_file", f"{lists}/keep.txt"]) == 0
    assert (lists / "keep.txt").read_text() == "Helen Marsh\n" and "Helen" not in out.read_text()
    for keep in (lists / "keep.txt", lists, lists.parent):
        assert main([*command, "--keep_data", str(keep)]) == 0
        assert restored(out.read_text()) == (tmp_path / "a.jsonl").read_text()
    assert main([*command, "--keep_data", f"{lists}/secrets.jsonl"]) == 2


def test_no_code_for_language_models_is_imported(tmp_path, tagger):
    code = f"""import hf_apneap, sys
hf_apneap.clean([{PERSONAL!r}], {str(tmp_path / "a.txt")!r}, ner_model={str(tagger)!r})
print([name for name in sys.modules if name.startswith(("hf_apneap.modeling", "hf_apneap.scanning"))])"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("beside", [{}, {"source": "chat"}])
def test_a_row_of_token_ids_is_counted_as_not_read_once(beside, tmp_path):
    rows = [{"text": "The plan is ready."}, {"input_ids": list(range(100, 140)), **beside}]
    result = clean(rows, tmp_path / "out.jsonl", disable_tqdm=True)
    assert result.unread == {"row(s) of token ids or vectors": 1}
    assert "input_ids" not in result.path.read_text()


def test_a_cell_that_no_workbook_holds_is_not_quoted(tmp_path):
    with pytest.raises(InputError, match="control character") as raised:
        clean([{"text": "The plan \x0b is ready."}], tmp_path / "out.xlsx", disable_tqdm=True)
    assert "plan" not in str(raised.value) and raised.value.__suppress_context__
    assert not list(tmp_path.iterdir())
