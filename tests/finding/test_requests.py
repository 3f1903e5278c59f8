from pathlib import Path

import pytest

from hf_apneap.data.document import Document
from hf_apneap.errors import InputError
from hf_apneap.finding.erasure import Erasure
from hf_apneap.finding.requests import Requests, load_requests
from hf_apneap.finding.search import Search


def matches(text, value, kind="", name=None, region="GB"):
    erasure = Erasure(Requests([{"name": name, "type": kind, "value": value}]), None, Search(region))
    return [
        text[mark.start : mark.end]
        for _, mark in erasure.sightings(Document.of(text))
        if not name or mark.kind != "name"
    ][:1]


def test_the_sample_list_is_read_with_its_tickets():
    requests = load_requests(Path(__file__).parents[1] / "data" / "inputs" / "requests.csv")
    assert [(r.value, r.kind, r.subject, r.label) for r in requests if r.kind != "name"] == [
        ("07700900123", "phone", "Mira Quill", "row 2 (R-001)"),
        ("asthma", "condition", "Teo Varn", "row 3 (R-002)"),
        ("ida@example.org", "email", "Ida Brook", "row 4 (R-003)"),
    ]
    assert "Mira" not in repr(requests)


def test_a_list_can_have_a_column_for_each_kind(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Request,Full name,Phone number,E-mail\nida@example.org,Ida,555-0143,i@example.org"
    )
    assert [(r.kind, r.label) for r in load_requests(tmp_path / "a.csv")] == [
        ("name", "row 2"),
        ("phone", "row 2"),
        ("email", "row 2"),
    ]


def test_requests_without_a_usable_value_are_refused():
    with pytest.raises(
        InputError, match="(?s)row 1: it has no name or value.*row 2: .*into a number.*row 3: .*no letter"
    ):
        load_requests([{"ticket": "R-1"}, {"value": "4.47701E+11"}, {"value": "-"}])


@pytest.mark.parametrize(
    ("value", "kind", "written"),
    [
        ("07700900123", "phone", "+44 7700 900123"),
        ("07700900123", "phone", "+44 (0)7700 900123"),
        ("07700900123", "phone", "0044 7700-900-123"),
        ("+447700900123", "phone", "(07700) 900123"),
        ("202-555-0143", "phone", "+1 202 555 0143"),
        ("Ida@Example.org", "email", "ida@example.ORG"),
        ("4111111111111111", "card", "4111-1111-1111-1111"),
        ("AB123456C", "id", "ab 12 34 56 c"),
        ("Jose Nunez", "name", "JOSE\u0301 NÚÑEZ"),
        ("Mira T. Quill", "name", "Quill, Mira"),
        ("07/03/1984", "date", "7th March 1984"),
        ("March 7, 1984", "date", "1984-03-07"),
        ("2001:db8:0:0:0:0:0:1", "ip", "2001:db8::1"),
        ("山田", "name", "山田"),
    ],
)
def test_other_spellings_match(value, kind, written):
    assert matches(f"Noted: {written}. Thanks", value, kind) == [written]


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        ("Ann", "name", "The Annual plan"),
        (
            "ida@example.org",
            "email",
            "frida@example.org, x.ida@example.org, ida@example.org.uk, ida.example.org",
        ),
        ("07700900123", "phone", "order 077009001234, or ring +49 7700 900123"),
        ("192.0.2.1", "ip", "192.0.2.17 and 192-0-2-1"),
        ("47", "age", "47.5 or 1,47 or 147"),
        ("s3cretKey", "key", "S3CRETKEY"),
    ],
)
def test_a_piece_of_something_else_does_not_match(value, kind, text):
    assert matches(text, value, kind) == []


def test_a_shared_value_counts_only_near_its_person():
    request = ("asthma", "health", "Teo Varn")
    assert matches("Asthma has troubled Mr Varn.", *request) == ["Asthma"]
    assert matches("Our leaflet explains asthma.", *request) == []
    assert matches("Teo Varn called." + " Then more." * 40 + " Ida has asthma.", *request) == []


def test_every_column_of_an_ordinary_form_is_used():
    form = {"Ticket": "R-1", "Date received": "2026-03-02", "First Name": "Mira", "Last Name": "Quill"}
    form |= {"Former name": "Mira Varn", "Email": "mq@example.com", "Username": "bluefox", "Status": "open"}
    requests = Requests([form | {"Country": "Wales", "Comments": "Please delete me."}])
    assert {r.value: r.kind for r in requests.listed} == {
        **{"Mira Quill": "name", "Mira Varn": "name", "mq@example.com": "email", "bluefox": "id"}
    }
    assert not requests.unread


def test_a_title_is_no_unread_request_and_a_name_under_no_header_is_one(tmp_path):
    (tmp_path / "a.csv").write_text("Open requests,March\n\nticket,name\nR-1,Mira Quill\n")
    (tmp_path / "b.csv").write_text("Mira Quill,mq@example.com\n")
    assert [Requests(tmp_path / name).unread.total() for name in ("a.csv", "b.csv")] == [0, 1]
