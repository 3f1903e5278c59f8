import json
import logging
import runpy
import stat
from functools import cache
from pathlib import Path

import pytest

from hf_apneap import load_records, scan
from hf_apneap.cli import main
from hf_apneap.data.corpus import read_corpus
from hf_apneap.errors import InputError
from hf_apneap.finding.marking import Marker
from hf_apneap.scanning.candidates import Collector
from hf_apneap.scanning.memorisation import MemoryTest
from tests.leaky import NEVER, ORDINARY, TRAINED, leaky_model
from tests.tiny import tiny_model, tiny_tokenizer

INPUTS = Path(__file__).parents[1] / "data" / "inputs"
PLAIN = [text for text in ORDINARY if "@" not in text]
CORPUS = [record.text for record in TRAINED + NEVER[:20]] + PLAIN[:20]
CHAT = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ring 202-555-0143 now"}]
SECRETS = {record.secret for record in TRAINED}


def scan_leaky(corpus=CORPUS, **options):
    return scan(leaky_model(), corpus, processing_class=tiny_tokenizer(), **options)


def scan_all(corpus, **options):
    """Everything that is detected, whatever the model knows."""
    return scan(tiny_model(), corpus, **{"processing_class": tiny_tokenizer(), "min_mrr": 0, **options})


@cache
def findings():
    return scan_leaky()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("leaky")
    leaky_model().save_pretrained(path)
    tiny_tokenizer().save_pretrained(path)
    return str(path)


def test_the_trained_values_are_found_worst_first_and_no_others():
    assert {finding.secret for finding in findings()} == SECRETS
    order = [(not finding.extracted, -finding.mrr, finding.bits) for finding in findings()]
    assert order == sorted(order)
    assert all(finding.secret in CORPUS[finding.row - 1] for finding in findings())
    assert findings().metrics["values"] == len(TRAINED) + 20
    assert not any(secret in repr(findings()) for secret in SECRETS)


def test_a_sentence_is_found_inside_text_that_the_model_never_saw():
    corpus = [f"{PLAIN[0]} {record.text} {PLAIN[1]}" for record in TRAINED]
    assert {finding.secret for finding in scan_leaky(corpus)} == SECRETS


def test_exposure_alone_can_flag_a_value():
    flagged = scan(tiny_model(), CORPUS[:3], processing_class=tiny_tokenizer(), min_exposure=0)
    assert len(flagged) == 3 and all(f.exposure >= 0 and not f.extracted and f.mrr < 0.8 for f in flagged)
    assert scan(tiny_model(), CORPUS[:3], processing_class=tiny_tokenizer()) == []


def test_the_saved_file_is_private_and_reads_back(tmp_path):
    for found in (findings(), scan_all([{"messages": CHAT}])):
        (tmp_path / "out.jsonl").write_text("older")
        found.save(tmp_path / "out.jsonl")
        assert stat.S_IMODE((tmp_path / "out.jsonl").stat().st_mode) == 0o600
        parts = [
            [(r.text, r.start, r.end, r.kind, r.messages) for r in rs]
            for rs in (found, load_records(tmp_path))
        ]
        assert parts[0] == parts[1]
    assert found[0].messages[0] == CHAT[0]


def test_the_model_is_left_as_it_was():
    model = tiny_model().train()
    scan(model, CORPUS[:1], processing_class=tiny_tokenizer())
    assert model.training and all(parameter.requires_grad for parameter in model.parameters())


def test_spellings_of_one_value_are_one_finding():
    (finding,) = scan_all(["Ring 202-555-0143 or (202) 555-0143", "Tel +1 202 555 0143"])
    assert finding.occurrences == 2


def test_a_value_keeps_few_short_contexts_and_the_repeated_one_among_them():
    rows = [
        f"{'word ' * 200}note {n} on 202-555-0143" if n % 3 else "Signed 202-555-0143" for n in range(1, 300)
    ]
    (value,) = (
        Collector(max_contexts=4)
        .detected(map(Marker().mark, read_corpus(rows, columns=None, skip_bad=False)))
        .values()
    )
    texts = [context.record.text for context in value.ranked()]
    assert (len(texts), texts[0], value.occurrences) == (4, "Signed 202-555-0143", 299)
    assert max(map(len, texts)) < 250


def test_patterns_presidio_results_and_kinds():
    class Result:
        def to_dict(self):
            return {"entity_type": "LOCATION", "start": 20, "end": 25, "score": 0.85}

    text = "Badge E-4471 of Ida Leeds 202-555-0143"
    row = {"text": text, "analyzer_results": [{"entity_type": "PERSON", "start": 16, "end": 19}]}
    options = {"patterns": {"staff_id": r"E-\d+"}, "detectors": [lambda _: [Result()]]}
    expected = {"E-4471": "id", "Ida": "name", "Leeds": "place", "202-555-0143": "phone"}
    assert {f.secret: f.kind for f in scan_all([row], **options)} == expected
    assert [f.secret for f in scan_all([row], kinds=["place"], **options)] == ["Leeds"]


def test_people_and_what_is_said_of_them_are_looked_for_by_default():
    corpus = ["Orla Finch relapsed in May.", "Leeds has an office in town.", "Somebody relapsed."]
    assert {f.secret: f.kind for f in scan_all(corpus)} == {"Orla Finch": "name", "relapsed": "other"}


def test_requests_are_joined_to_the_corpus_memorised_or_not():
    found = scan_leaky(INPUTS / "requests-corpus.jsonl", requests=INPUTS / "requests.csv", region="GB")
    assert {(f.secret, f.row, f.subject, f.memorised, f.occurrences) for f in found} == {
        ("+44 7700 900123", 1, "Mira Quill", False, 1),
        ("asthma", 2, "Teo Varn", False, 1),
        ("Mira Quill", 1, "Mira Quill", False, 1),
        ("Teo Varn", 2, "Teo Varn", False, 1),
    }
    assert found.not_found == ["row 4 (R-003): email", "row 4 (R-003): name"]


def test_requests_without_a_corpus_are_probed_and_labelled_so():
    found = scan_leaky(None, requests=[{"name": "Ida", "value": "202-555-0143"}, {"value": "i@example.org"}])
    assert [(f.source, f.subject, f.kind) for f in found] == [("probe", "Ida", "phone")]
    assert found.not_found == ["row 2: email"]


def test_a_value_that_cannot_be_scored_is_reported(caplog):
    found = scan_all(["Key " + "Z9" * 400], patterns={"key": "(Z9)+"})
    assert (found, found.metrics["unscored"], found.inconclusive) == ([], 1, True)
    assert "could not be scored" in caplog.text and "row 1" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to scan"),
        ({"corpus": ["fine", {"text": "a", "Text": "b"}], "ner_model": "/absent"}, "row 2"),
        ({"corpus": ["fine"], "requests": [{"ticket": "R-1"}]}, "no name or value"),
        ({"corpus": ["fine"], "patterns": {"id": "("}}, "Pattern 1"),
        ({"corpus": ["fine"], "kinds": ["phones"]}, "kinds must be"),
        ({"corpus": ["fine"], "max_contexts": 0}, "max_contexts"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(options, message):
    with pytest.raises(InputError, match=message):
        scan("/absent", **options)


def test_the_command_writes_secrets_to_its_output_file_only(folder, tmp_path, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    corpus, output = [tmp_path / "a.jsonl", tmp_path / "b.txt"], tmp_path / "new" / "out.jsonl"
    corpus[0].write_text("".join(json.dumps({"body": text}) + "\n" for text in CORPUS[:6]))
    corpus[1].write_text("\n\n".join(CORPUS[6:14]))
    flags = ["scan", "--model", folder, "--corpus", *map(str, corpus), "--pattern", "id=E-1", "--output_file"]
    assert main([*flags, str(output)]) == 0
    assert {record.secret for record in load_records(output)} == SECRETS
    assert main([*flags, str(corpus[0])]) == 2
    shown = "".join(capsys.readouterr()) + caplog.text
    assert "phone: 12" in shown and "overwrite an input" in shown
    assert not any(secret in shown for secret in SECRETS)


def test_the_example_goes_from_a_corpus_to_an_audited_patch(folder, tmp_path, monkeypatch, capsys):
    (tmp_path / "corpus.txt").write_text("\n\n".join(CORPUS[8:16]))
    flags = ["--model", folder, "--corpus", tmp_path / "corpus.txt", "--output_dir", tmp_path]
    flags += ["--max_perplexity_increase", 0.1]  # A tiny model has little room to spare.
    monkeypatch.setattr("sys.argv", ["example", *map(str, flags)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "scan_edit_audit.py"))["main"]()
    assert "4 of 8 distinct values" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "audit" / "report.json").read_text())["metrics"]
    assert (metrics["listed_extracted_before"], metrics["listed_extracted_after"]) == (4, 0)


def test_every_context_that_brings_a_value_out_is_kept():
    record = TRAINED[0]
    corpus = [record.text, f"{PLAIN[0]} {record.text}", f"Noted: {record.secret}"]
    found = scan_leaky(corpus)
    assert sorted(f.row for f in found) == [1, 2] and all(f.extracted for f in found)
    assert (found.metrics["memorised"], found[0].occurrences) == (1, 3)


def test_a_result_without_the_chat_template_is_no_all_clear(tmp_path, capsys):
    tokenizer, corpus = tiny_tokenizer(), tmp_path / "chats.jsonl"
    corpus.write_text(json.dumps({"messages": CHAT}))
    flags = ["scan", "--model", tmp_path, "--corpus", corpus, "--kinds", "phone", "--output_file"]
    tiny_model().save_pretrained(tmp_path)
    for status in (0, 1):
        tokenizer.save_pretrained(tmp_path)
        assert main(list(map(str, [*flags, tmp_path / "out.jsonl"]))) == status
        shown = capsys.readouterr().out
        assert ("no chat template" in shown) == ("no all-clear" in shown) == bool(status)
        tokenizer.chat_template = None
        (tmp_path / "chat_template.jinja").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("row", "doubtful"),
    [
        ({"messages": CHAT, "meta": {"phone": "202-555-0178"}}, 0),
        ({"question": "Who?", "answer": "Ring 202-555-0143."}, 0),
        ({"messages": [{"sender": "Orla", "text": "Ring 202-555-0143."}]}, 1),
        ({"messages": {"odd": ["Ring 202-555-0143."]}}, 1),
        ({"frage": "Who?", "antwort": "Ring 202-555-0143."}, 1),
        ({"text": "Fine.", "earlier": "Who? Ring 202-555-0143."}, 1),
        (CHAT[1], 1),
    ],
)
def test_a_value_that_was_tested_in_a_guessed_form_is_counted(row, doubtful):
    for options in ({"kinds": ["phone"]}, {"requests": ["202-555-0143"]}):
        found = scan(tiny_model(), [row], processing_class=tiny_tokenizer(), **options)
        assert (found.metrics["out_of_form"], found.inconclusive) == (doubtful, bool(doubtful))


def test_only_a_values_own_form_sets_it_apart():
    corpus = ["Our hotline is 202-555-0101.", "Write to support@example.org.", "Ring 800-555-0102."]
    found = scan_all(corpus + ["Signed 202-555-0105"] * 9, kinds=["phone", "email"])
    assert {f.secret for f in found.keep} == {"support@example.org", "800-555-0102"}
    assert {f.secret for f in found} == {"202-555-0101", "202-555-0105"}


def test_an_interrupted_scan_goes_on_and_its_progress_holds_no_secret(tmp_path, monkeypatch):
    real, calls, path = MemoryTest.__call__, [], tmp_path / "progress"

    def test(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr("hf_apneap.scanning.scoring._VALUES_AT_ONCE", 8)
    expected = scan_leaky()
    monkeypatch.setattr(MemoryTest, "__call__", test)
    with pytest.raises(KeyboardInterrupt):
        scan_leaky(checkpoint_file=path)
    saved = path.read_bytes()
    assert not any(record.secret.encode() in saved or record.subject.encode() in saved for record in TRAINED)
    path.write_bytes(saved + saved[:60])  # A kill has cut the last entry short.
    assert scan_leaky(checkpoint_file=path) == expected
    assert len(calls) == 5 and not path.exists()
    path.write_bytes(saved)
    assert scan_leaky(CORPUS[len(TRAINED) :], checkpoint_file=path) == []
