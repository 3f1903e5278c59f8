import csv
import io
import json
import tempfile
import unicodedata
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from hf_apneap.data.loading import load_records
from hf_apneap.data.spans import join_overlaps
from hf_apneap.errors import InputError
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.kind import Span

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
contexts = st.text("abé e\u0301🙂語,;\t\"'\n#\\\u2028", max_size=30).map(lambda text: f"x{text} ")
secrets = st.from_regex(r"[0-9Z][0-9Zñ@.-]{0,12}[0-9Z]", fullmatch=True)
COUNTS = [len, lambda text: len(text.encode("utf-16-le")) // 2, lambda text: len(text.encode())]


def read_bytes(content, name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        return load_records(Path(folder, name))


@seeded
@given(
    st.lists(st.tuples(contexts, secrets), min_size=1, max_size=4),
    st.sampled_from([",", ";", "\t", "|", "jsonl", "json"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_what_is_written_is_read_back(pairs, form, encoding):
    rows = [{"text": prefix + secret, "secret": secret} for prefix, secret in pairs]
    text = io.StringIO()
    if form == "json":
        json.dump(rows, text, indent=1, ensure_ascii=False)
    elif form == "jsonl":
        text.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    else:
        csv.writer(text, delimiter=form).writerows([rows[0], *(row.values() for row in rows)])
    records = read_bytes(text.getvalue().encode(encoding), "a.json" if "json" in form else "a.csv")
    assert [(record.prefix, record.secret) for record in records] == pairs


@seeded
@given(contexts, secrets, st.sampled_from(COUNTS))
def test_offsets_in_any_unit_land_on_the_value(prefix, secret, count):
    span = {"start": count(prefix), "end": count(prefix + secret), "value": secret}
    (record,) = load_records([{"text": f"{prefix}{secret} end", "spans": [span]}])
    assert (record.prefix, record.secret) == (prefix, secret)


@seeded
@given(contexts, secrets, st.sampled_from(["NFC", "NFD"]), st.sampled_from(["NFC", "NFD"]))
def test_a_value_is_found_in_any_case_and_accent_form(prefix, secret, text_form, value_form):
    text, value = unicodedata.normalize(text_form, prefix + secret), unicodedata.normalize(value_form, secret)
    (record,) = load_records([{"text": text, "secret": value.swapcase()}])
    assert record.secret == unicodedata.normalize(text_form, secret)


@seeded
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)), max_size=8))
def test_joined_spans_cover_each_marked_character_once(marks):
    spans = [Span(start, start + length, "other") for start, length in marks]
    covered = [at for span in join_overlaps(spans) for at in range(span.start, span.end)]
    assert covered == sorted({at for span in spans for at in range(span.start, span.end)})


keys = st.sampled_from(
    "text secret spans start end messages role content prefix prompt value kind name".split()
)
leaves = (
    st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.sampled_from(["QZ QZ", "QZ", "", "[QZ"])
)
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4)
)


@settings(seeded, max_examples=300)
@given(st.dictionaries(keys, values, max_size=4), st.booleans())
def test_any_row_gives_sound_records_or_an_input_error_that_quotes_nothing(row, with_text):
    try:
        records = load_records([{"text": "QZ QZ", **row} if with_text else row])
    except InputError as error:
        assert "QZ" not in str(error)
    else:
        assert all(0 <= r.start < r.end <= len(r.text) and r.secret.strip() for r in records)


@seeded
@given(st.sampled_from(["a.csv", "a.json"]), st.integers(0, 50), st.binary(max_size=6))
def test_damaged_bytes_give_records_or_an_input_error(name, at, noise):
    whole = (
        b'text,secret\n"Ring QZ",QZ\n' if name == "a.csv" else b'[\n{"text": "Ring QZ", "secret": "QZ"}\n]'
    )
    try:
        assert all(record.secret for record in read_bytes(whole[:at] + noise + whole[at + 1 :], name))
    except InputError as error:
        assert "QZ" not in str(error)


@seeded
@given(st.text("0123456789 -.()+@:aA\n", max_size=80))
def test_detected_spans_are_ordered_and_apart(text):
    edges = [edge for span in detect(text) for edge in span[:2]]
    assert edges == sorted(edges) and all(0 <= edge <= len(text) for edge in edges)
