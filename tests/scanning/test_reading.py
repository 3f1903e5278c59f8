"""Every string of a corpus or a request list is searched, or the output says what was not."""

import bz2
import gzip
import json
import lzma
import tracemalloc
from collections import Counter
from email.message import EmailMessage
from pathlib import Path

import pytest

from hf_apneap import load_records
from hf_apneap.data.corpus import read_corpus
from hf_apneap.data.files import zstd
from hf_apneap.errors import InputError
from hf_apneap.finding.requests import load_requests
from hf_apneap.modeling.templates import Template
from tests.data.test_files import workbook, write
from tests.scanning.test_scan import scan_all
from tests.tagger import save_tagger
from tests.tiny import tiny_tokenizer

INPUTS = Path(__file__).parent / "inputs"
EXPECTED = json.loads((INPUTS / "expected.json").read_text("utf-8"))
PHONE, OTHER = "202-555-0161", "202-555-0178"


@pytest.fixture(autouse=True)
def nobody_is_named(tmp_path_factory, monkeypatch):
    """These tests are about values. The people around them are tested with `finding`."""
    monkeypatch.setattr("hf_apneap.finding.tagger.FINDER", save_tagger(tmp_path_factory.mktemp("tagger"), []))


def values(source, **options):
    return {finding.secret for finding in scan_all(source, **options)}


def bodies(row):
    (document,) = read_corpus([row], columns=None, skip_bad=False)
    return [form.body for form in document.forms]


def chat(*texts):
    return [{"role": role, "content": text} for role, text in zip(("user", "assistant"), texts, strict=True)]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_gives_its_expected_values(name):
    case = EXPECTED[name]
    found = values(INPUTS / name, requests=INPUTS / case["requests"] if "requests" in case else None)
    assert found - set(case.get("allow", ())) == set(case["values"])


@pytest.mark.parametrize(
    "row",
    [
        {"kept_by_us": f"Ring {PHONE}"},
        {"text": "Fine.", "meta": {"notes": [{"deep": [f"Ring {PHONE}"]}]}},
        {"text": "Fine.", "by_number": {PHONE: "Orla"}},
        {"text": "Fine.", "body": f"Ring {PHONE}"},
        {"messages": [{"role": "assistant", "content": "Fine.", "reasoning_content": f"It is {PHONE}"}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": f"Got {PHONE}"}]}]},
        {"chosen": chat("Who?", "Nobody."), "rejected": chat("Who?", f"Try {PHONE}")},
        {"prompt": chat("Who?", "Me.")[:1], "completion": chat("", f"Try {PHONE}")[1:], "tools": "[]"},
        {"question": "Who?", "answer": {"text": [f"Try {PHONE}"], "start": [4]}},
    ],
)
def test_a_string_is_searched_wherever_it_stands(row):
    assert values([row]) == {PHONE}


def test_a_number_cell_is_searched_with_its_column_as_the_cue():
    assert values([{"text": "Fine.", "phone": 2025550161, "created_at": 1772442000}]) == {"2025550161"}


def test_known_shapes_are_rendered_as_they_are_trained():
    assert bodies({"prompt": "Ring", "completion": " now"}) == ["Ring now", chat("Ring", "now")]
    assert bodies({"instruction": "Add", "input": "1, 2", "output": "3"}) == [
        "### Instruction:\nAdd\n\n### Input:\n1, 2\n\n### Response:\n3",
        chat("Add\n\n1, 2", "3"),
    ]
    assert bodies({"system": "Be kind", "messages": chat("Hi", "Ho")}) == [
        [{"role": "system", "content": "Be kind"}, *chat("Hi", "Ho")]
    ]
    assert bodies({"prompt": "Hi", "chosen": chat("Hi", "Ho"), "rejected": chat("Hi", "No")[1:]}) == [
        chat("Hi", "Ho"),
        chat("Hi", "No"),
    ]


def test_a_tool_call_is_rendered_by_the_template_with_the_whole_conversation():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
        "[{{ messages | length }} turns] {{ c.function.arguments.to }}{% endfor %}{% endfor %}"
    )
    found = scan_all(INPUTS / "tool-call-arguments.jsonl", processing_class=tokenizer, max_contexts=1)
    assert values(INPUTS / "tool-call-arguments.jsonl") == {PHONE} == {finding.secret for finding in found}
    (finding,) = found
    assert finding.messages[finding.message_index]["role"] == "assistant"
    assert f"[4 turns] {PHONE}" in Template(tokenizer)(finding.messages)


@pytest.mark.parametrize(("ending", "library"), [("bz2", bz2), ("xz", lzma), ("zst", zstd), ("gz", gzip)])
def test_a_compressed_file_is_read_and_a_cut_one_is_refused(tmp_path, ending, library):
    packed = library.compress(f"text,secret\nRing {PHONE},{PHONE}\n".encode())
    assert load_records(write(tmp_path, f"a.csv.{ending}", packed))[0].secret == PHONE
    with pytest.raises(InputError, match="damaged or cut short"):
        load_records(write(tmp_path, f"a.csv.{ending}", packed[:-6]))


@pytest.mark.parametrize("blank", [b" ", b" " * 99 + b"\n"])
def test_a_small_archive_of_blanks_is_refused_in_little_memory(tmp_path, blank):
    path = write(
        tmp_path, "a.json.gz", gzip.compress(b"[") + gzip.compress(blank * (10**7 // len(blank))) * 30
    )
    tracemalloc.start()
    with pytest.raises(InputError, match="nearly all blanks"):
        load_records(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_an_mbox_is_decoded_and_its_attachments_are_owned_up_to(tmp_path):
    first, second = EmailMessage(), EmailMessage()
    first["From"], first["Reply-To"], second["Subject"] = "a@example.org", "b@example.org", "Grüße"
    first.set_content("ü" * 72 + f" {PHONE}", cte="quoted-printable")
    second.set_content("See the file.")
    second.add_attachment(f"Ring {OTHER}", cte="base64")
    second.add_attachment(b"%PDF-", maintype="application", subtype="pdf")
    mbox = b"".join(b"From - Mon Mar  2 09:00:00 2026\n" + bytes(mail) + b"\n" for mail in (first, second))
    found = scan_all(write(tmp_path, "inbox", mbox))
    assert {(f.secret, f.row) for f in found} == {
        ("a@example.org", 1),
        ("b@example.org", 1),
        (PHONE, 1),
        (OTHER, 2),
    }
    assert "Not read: 1 attachment(s) that are not text." in found.summary


def test_every_sheet_the_rows_above_a_header_and_a_table_with_no_known_header_are_read(tmp_path):
    sheets = [[f"Ask {PHONE}"], ["text", "content"], ["Fine", "Too"]], [["Wer"], [f"Ring {OTHER}"]]
    assert values(write(tmp_path, "a.xlsx", workbook(*sheets))) == {PHONE, OTHER}
    assert values(write(tmp_path, "a.csv", f"Orla;{PHONE}\nBram;{OTHER}\n")) == {PHONE, OTHER}
    wrapped = {"owner": f"Ring {PHONE}", "data": [{"text": f"Ring {OTHER}"}]}
    assert values(write(tmp_path, "a.json", json.dumps(wrapped))) == {PHONE, OTHER}


def test_what_was_not_read_is_said_and_a_request_is_not_called_absent_from_it(tmp_path):
    for name in ("orla.pdf", ".old/a.txt", ".git/config"):
        write(tmp_path, name, PHONE)
    image = {"messages": [{"role": "user", "content": [{"type": "image"}]}]}
    write(tmp_path, "a.jsonl", json.dumps(image) + '\n{"text": "Fine."}\n{oops\n')
    found = scan_all(tmp_path, requests=[{"value": PHONE}], skip_bad=True)
    assert sorted(what.split("(")[0] for what in found.unread) == ["bad row", "file", "hidden file", "image"]
    assert set(found.unread.values()) == {1} and "orla" not in found.summary
    assert "Requests not found in the part that was read" in found.summary


def test_reading_nothing_and_a_kind_that_cannot_be_found_are_errors():
    with pytest.raises(InputError, match="holds no text"):
        scan_all([{"score": 0.5}, {"text": ""}])
    with pytest.raises(InputError, match="no way to find ages as a kind here"):
        scan_all(["Orla Finch rang."], kinds=["age"])
    assert values(INPUTS / "doccano-label.jsonl", kinds=["name"]) == {"Orla Finch"}
    summary = scan_all(["Fine."], kinds=["phone", "address"]).summary
    assert "street addresses.\nNot looked for: emails" in summary and "names" in summary


def test_a_supplied_span_is_never_widened_and_presidios_urls_do_no_harm():
    assert values([{"text": f"Ring {PHONE}", "spans": [[9, 17, "phone"]]}]) == {"555-0161", PHONE}
    spans = [(5, 27, "EMAIL_ADDRESS"), (5, 12, "URL"), (16, 27, "URL"), (31, 35, "URL")]
    results = [{"start": start, "end": end, "entity_type": label} for start, end, label in spans]
    text = "Mail orla.finch@example.org or j.smith"
    assert values([text], detectors=[lambda _: results]) == {"orla.finch@example.org"}
    assert [r.secret for r in load_records([{"text": text, "analyzer_results": results}])] == [text[5:27]]


def test_requests_are_read_from_every_sheet_column_and_part_of_a_cell(tmp_path):
    first = [
        ["Name", "Cell", "Remarks", "Orla's"],
        ["Orla", f"{PHONE} (work), {OTHER}", "or o@example.org", "x"],
    ]
    second = [["Name", "Home Address", "DOB"], ["Bram", "12 Elm Road; Leeds", "March 7, 1984"]]
    unread = Counter()
    requests = load_requests(write(tmp_path, "a.xlsx", workbook(first, second)), unread=unread)
    assert {r.value: r.kind for r in requests} == {
        **{"Orla": "name", "Bram": "name"},
        **{PHONE: "phone", OTHER: "phone", "o@example.org": "email"},
        **{"12 Elm Road; Leeds": "place", "March 7, 1984": "date"},
    }
    assert requests[-1].label == "sheet 3, row 2"
    assert list(unread) == ["cell(s) of the requests' column 4, which names no kind of value"]


@pytest.mark.parametrize(
    ("ticket", "shown"),
    [
        ("R-001", True),
        ("case-12", True),
        ("orla84", False),
        ("ORLA-1", False),
        ("OF-7", False),
        ("0161", False),
    ],
)
def test_a_ticket_that_may_be_a_persons_is_not_quoted(ticket, shown):
    _, request = load_requests([{"ticket": ticket, "name": "Orla Finch", "phone": PHONE}])
    assert (ticket in request.label) == shown


def test_a_column_name_that_may_be_a_persons_is_not_quoted():
    with pytest.raises(InputError, match="columns found: question, 1 not shown"):
        load_records([{"question": "Who?", "orla_finch": "yes"}])


def test_a_request_is_found_inside_an_address_after_an_escape_and_beside_another_column():
    rows = [{"text": "To:\\nOrla Baker, 12 Baker Street"}, {"patient": "Teo Varn", "finding": "asthma"}]
    asked = [
        {"type": "place", "value": "Baker Street", "name": "Orla Baker"},
        {"name": "Teo Varn", "condition": "asthma"},
    ]
    found = scan_all(rows, requests=asked * 2)
    assert sorted(f.request for f in found if f.kind != "name") == ["row 1", "row 2", "row 3", "row 4"]
    assert found.metrics["values"] == 4  # with the two names


def test_a_padded_mail_is_still_decoded_and_an_empty_one_is_an_error(tmp_path):
    padded = (INPUTS / "mail-base64.eml").read_bytes().replace(b"\n", b"  \n")
    assert PHONE in values(write(tmp_path, "a.eml", padded))
    with pytest.raises(InputError, match="holds no text"):
        values(write(tmp_path, "a.eml", ""))
