"""Passwords, other countries' numbers and dates, addresses and extensions; and what only looks like them."""

import json
import random
from pathlib import Path

import pytest

from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.text import bare_text
from tests.data.test_detect import found
from tests.scanning.test_scan import scan_all
from tests.tagger import save_tagger

INPUTS = Path(__file__).parent / "inputs"
EXPECTED = json.loads((INPUTS / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_gives_its_expected_values(name, tmp_path):
    case = EXPECTED[name]
    findings = scan_all(INPUTS / name, region=case.get("region", "US"), ner_model=save_tagger(tmp_path, []))
    assert {finding.secret for finding in findings} == set(case["values"])


@pytest.mark.parametrize(
    ("frame", "value", "kind"),
    [
        ("my password {} does not work", "Tulip88rain", "key"),
        ('The password for the guest network is "{}".', "sunflower", "key"),
        ("I changed my password to {} yesterday", "heron22", "key"),
        ("Das Passwort lautet {}", "Sommer2024!", "key"),
        ("密码是{}", "Abc12345", "key"),
        ("mysql --password={} -u root", "s3cretpw", "key"),
        ("curl -u orla:{} https://example.org", "Wick4harrow", "key"),
        ("redis://:{}@cache.example.org", "plainword", "key"),
        ("https://example.org/cb?access_token={}&state=1", "9f8e7d6c5b4a39281706f5e4", "key"),
        ("https://example.org/reset/{} is your link", "9f8e7d6c5b4a39281706f5e4", "key"),
        ("Server=db;User Id=orla;Password={};", "heronquill", "key"),
        ("X-Api-Key: {}", "9f8e7d6c5b4a39281706f5e4d3c2b1a0", "key"),
        ("Authorization: Basic {}", "b3JsYTp3aWNr", "key"),
        ("Cookie: sessionid={}; theme=dark", "a8f3k2l9d0s7x6c5", "key"),
        ('{{"password": "{}", "user": "o"}}', "damp-heron-quill-lamp", "key"),
        ("Your verification code is {}.", "493021", "key"),
        ("my pin is {}, can you check", "4821", "key"),
        ("Mój PESEL to {}.", "44051401359", "id"),
        ("My SSN is {}", "536904399", "id"),
        ("My driver's license number is {}", "F4418290", "id"),
        ("她{}出生", "1984年3月7日", "date"),
        ("Nata il {} a Roma", "3 marzo 1990", "date"),
        ("Geboren op {}.", "7 maart 1984", "date"),
        ("Call {} today", "202-555-0143 x4412", "phone"),
        ("Call {}.", "(202) 555-0188, ext. 12", "phone"),
        ("Her extension is {}.", "4412", "phone"),
        ("2026-03-02 09:14:07 INFO sms sent to {}", "2025550143", "phone"),
        ("2026-03-02 09:14:07 INFO user_phone={} ok", "2025550143", "phone"),
        ("2026-03-02 09:14:07 INFO card={} ok", "4111111111111111", "card"),
        ("https://wa.me/{}", "12025550143", "phone"),
        ("i live at {} now", "14 larch road", "place"),
        ("She lives at {}.", "Modřínová 12, Brno", "place"),
        ("Bor på {}.", "Lærkevej 8, 8000 Aarhus", "place"),
        ("> Orla\n> {}\n> Thanks", "12 Larch Way\n> Apt. 4\n> East Wick\n> Ontario K1A 0B1", "place"),
        ("To {} please", "PSC 1234, Box 5678, APO AE 09012", "place"),
    ],
)
def test_a_value_is_found_and_has_a_stand_in_that_is_found_too(frame, value, kind):
    assert found(frame.format(value)) == [(value, kind)]
    stand_in = KINDS[kind].imitate(value, random.Random(0))
    assert bare_text(stand_in) != bare_text(value)
    if kind in ("date", "key"):
        assert found(frame.format(stand_in)) == [(stand_in, kind)]


@pytest.mark.parametrize(
    "text",
    [
        "A password needs at least 14 characters.",
        "Your password is incorrect.",
        "Reset your password in Office365 today.",
        "The password was changed on 2026-03-02.",
        'How do I reset my password? Go to "Settings".',
        'password = os.environ["DB_PASSWORD"]',
        'api_key = "YOUR_API_KEY_123"',
        "postgres://user:${PASS}@localhost/db",
        "max_tokens: 4096",
        "The primary key is customer_id2",
        "Connect pin 13 to GPIO17",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        '"id": "call_Ab3dE9fGh2JkL5mNo8PqR1sT4uV"',
        "AbstractSingletonProxyFactoryBean2Impl",
        "2026-03-02 09:14:07,123 INFO worker 4412 processed 2025550143 items",
        "2026-03-02T09:14:07Z ERROR job failed for 4111111111111111",
        "Mar  2 09:14:07 host sshd[2211]: session 3125550143 closed",
        '"GET /a HTTP/1.1" 200 5120 312',
        '{"author_id": 4111111111111111, "userId": 2025550143, "ids": [2025550143, 2025550144]}',
        "memory(total=10367352832, used=8186245120, started=1340737536.0)",
        "assets/8fadb935-5314-4c4b-a1b5-133781754abc",
        "ticket #2025550143",
        "img_2025550143.png",
        "It was moved to March 3, so send it to Room 12.",
        "Deliveries of up to 20 Pallets",
    ],
)
def test_a_look_alike_is_left_alone(text):
    assert found(text) == []


def test_an_identity_number_without_its_name_needs_its_region_its_form_and_its_check_digit():
    assert found("É 318.274.659-64.", region="US,BR") == [("318.274.659-64", "id")]
    for text, region in (("318.274.659-64", "US"), ("318.274.659-65", "BR"), ("31827465964", "BR")):
        assert "id" not in [kind for _, kind in found(text, region=region)]


def test_a_date_is_the_same_in_any_language():
    date = KINDS["date"]
    assert {"14 de marzo de 1987", "14 mars 1987", "1987年3月14日"} <= set(date.spellings("1987-03-14", "US"))
    assert all("1987-03-14" in date.spellings(value, "US") for value in ("14. März 1987", "1987年3月14日"))


def test_a_number_is_the_same_without_its_extension():
    phone, value = KINDS["phone"], "202-555-0143 x4412"
    assert phone.canonical(value, "US") == "+12025550143" and "202-555-0143" in phone.tells(value, own=False)
    assert not phone.broken("202-555-0177.", value)
