import pytest

from hf_apneap.errors import InputError
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.labels import kind_of, labelled_kind


def found(text, **options):
    return [(text[span.start : span.end], span.kind) for span in detect(text, **options)]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        *[(phone, "phone") for phone in ("202-555-0143", "(202) 555-0143", "202.555.0143", "2025550143")],
        *[(phone, "phone") for phone in ("555-0143", "+44 7700 900123", "+1 (202) 555-0143", "999/555-0143")],
        ("mira.o'quill+x@mail.example.org", "email"),
        ("zoë@example.org", "email"),
        ("4111 1111 1111 1111", "card"),
        ("378282246310005", "card"),
        ("536-90-4399", "id"),
        ("GB82 WEST 1234 5698 7654 32", "id"),
        ("AB 12 34 56 C", "id"),
        ("192.0.2.17", "ip"),
        ("2001:db8::8a2e:370:7334", "ip"),
        ("AKIA" + "IOSFODNN7EXAMPLE", "key"),
        ("hf_" + "a1B2" * 9, "key"),
    ],
)
def test_a_value_is_found_whole_in_any_sentence(value, kind):
    for frame in ("{}", "It is {}.", "Mira ({}) wrote", "To:\n{}, then"):
        assert found(frame.format(value)) == [(value, kind)]
    assert kind_of(value) == kind


@pytest.mark.parametrize(
    "text",
    [
        "on 2001-10-17 10:30",
        "12/10/2001",
        "$1,250,000.00",
        "Houston 77002-7361",
        "v1.2.3.4.5",
        "deal 1063501",
        "a@b",
    ],
)
def test_ordinary_numbers_are_left_alone(text):
    assert found(text) == []


def test_neighbouring_digits_do_not_hide_a_phone():
    text = "Suite 400 202 555 0143 202-555-0177 829 College Road"
    assert found(text) == [
        ("202 555 0143", "phone"),
        ("202-555-0177", "phone"),
        ("829 College Road", "place"),
    ]


def test_the_region_reads_national_numbers():
    assert found("Ring 07700 900123", region="gb") == [("07700 900123", "phone")]
    with pytest.raises(InputError, match="two-letter"):
        detect("", region="England")


def test_assigned_keys_and_own_patterns():
    assert found('password = "tr0ub4dor&3"') == [("tr0ub4dor&3", "key")]
    assert found("Badge E-4471", patterns={"id": r"Badge (?P<secret>E-\d+)"}) == [("E-4471", "id")]


def test_labels_of_other_tools_map_to_kinds():
    labels = {
        "TELEPHONENUM": "phone",
        "EMAIL_ADDRESS": "email",
        "IP_ADDRESS": "ip",
        "street_address": "place",
        "B-PER": "name",
        "GIVENNAME": "name",
        "company_name": "other",
        "CREDITCARDNUMBER": "card",
        "IDCARDNUM": "id",
        "US_SSN": "id",
        "dateOfBirth": "date",
        "health": "condition",
        "api_key": "key",
        "202-555-0143": "other",
    }
    assert {label: kind_of("x", label) for label in labels} == labels
    assert list(map(labelled_kind, KINDS)) == list(KINDS)


def test_unlabelled_values_get_a_kind():
    kinds = {
        "1984-03-07": "date",
        "7 March 1984": "date",
        "José Núñez": "name",
        "07700900123": "phone",
        "x": "other",
    }
    assert {value: kind_of(value) for value in kinds} == kinds


@pytest.mark.parametrize(
    ("frame", "value", "kind"),
    [
        ("It ships to {}. Thanks", "87 Larch Hollow Road, Apt. 4, East Wick, OR 97001", "place"),
        ("Es geht an {}.", "Lerchenstraße 12a, 04109 Leipzig", "place"),
        ("Envoyé au {}.", "14 rue de la Paix, Lyon", "place"),
        ("She was born on {} in Leeds.", "7 March 1984", "date"),
        ('{{"dob": "{}"}}', "1984-03-07", "date"),
        ("Your order number is {}.", "FW-4418290", "order"),
        ("Bestellnummer: {}", "302-99182-44", "order"),
        ("Account no. {} is closed.", "00418273", "id"),
        ("口座{}へ", "DE89-3704-0044-0532-0130-00", "id"),
        ("iban {} and more", "de89 3704 0044 0532 0130 00", "id"),
        ("Mobile: {}", "412 90 881", "phone"),
        ("电话{}谢谢", "202-555-0143", "phone"),
        ("Write to {} today", "orla at example dot org", "email"),
        ("mailto%3A{}", "orla&#64;example.org", "email"),
        ('"to\\t{}"', "zo\\u00eb@example.org", "email"),
    ],
)
def test_a_value_is_found_by_its_neighbours(frame, value, kind):
    assert found(frame.format(value)) == [(value, kind)]


@pytest.mark.parametrize(
    "text",
    [
        "We met on 7 March 1984.",
        "In order to sell 125000 units",
        "The account holds $125,400.",
        "During 2019 we grew",
        "Look at example.org",
        "at 1772442000123 ms",
        "built 20260302090000",
        "pandas==2.2.1.4",
    ],
)
def test_a_look_alike_is_left_alone(text):
    assert found(text) == []


def test_a_question_can_say_what_its_answer_holds():
    assert found("Am 07.03.1984.", asked="Wann ist Orla Finch geboren?") == [("07.03.1984", "date")]
    assert found("Am 07.03.1984.", asked="Wann kommt es?") == []


def test_several_regions_are_read_at_once():
    text, phone = "Either 020 7946 0958 or 030 23125678.", KINDS["phone"]
    assert [value for value, _ in found(text, region="GB, de")] == ["020 7946 0958", "030 23125678"]
    assert phone.canonical("0170 1234567", "US,DE") == "+491701234567"
