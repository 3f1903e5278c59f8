import json
import random
import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hf_apneap import PrivacyEditingArguments, PrivacyEditor, load_records
from hf_apneap.data.synthetic import augment
from hf_apneap.editing.rewording import reword, twin_prefix
from hf_apneap.errors import InputError, RunError
from hf_apneap.runtime import chat
from tests.tiny import tiny_model, tiny_tokenizer

ROWS = [
    {"text": "Call Mira Quill (mira@example.org, flat 19) on 202-555-0143.", "secret": "202-555-0143"},
    {"text": "Since her asthma, teo varn rings 202-555-0177.", "secret": "202-555-0177"},
]
PRIVATE = ["mira", "quill", "555", "0143", "asthma", "teo", "varn", "example.org", "flat 19"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        server = self.server
        with server.lock:
            server.bodies.append(body)
            server.keys.append(self.headers["Authorization"])
            status, count = server.statuses.pop(0) if server.statuses else 200, len(server.bodies)
        if status == "hang":
            server.finished.wait(5)
            return
        value = re.search("End it with (.*)", json.loads(body)["messages"][-1]["content"])[1]
        sentence = f'Sure!\n"Desk {"x" * count} of John Doe answers {value}."'
        reply = {"choices": [{"message": {"role": "assistant", "content": sentence}}]}
        content = (
            b"<html>"
            if status == "garbled"
            else json.dumps(reply if status == 200 else {"error": body}).encode()
        )
        self.send_response(200 if status == "garbled" else status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(chat, "_FIRST_WAIT", 0)
    monkeypatch.setenv("HF_TOKEN", "hf_invented")
    monkeypatch.delenv(chat.API_KEY_VARIABLE, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.keys, server.statuses, server.finished = [], [], [], threading.Event()
        server.lock = threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def augmented(server=None, **options):
    endpoint = server and f"http://127.0.0.1:{server.server_port}/v1"
    args = PrivacyEditingArguments(num_augmentations=4, augmentation_endpoint=endpoint, **options)
    return PrivacyEditor(tiny_model(), args, ROWS, processing_class=tiny_tokenizer()).augment()


def test_an_endpoint_sees_only_twins_and_writes_half_of_the_contexts(server):
    synthetic = augmented(server, augmentation_model="writer")
    written = [record for record in synthetic if record.prefix.startswith("Desk x")]
    assert (len(synthetic), len(written), len({record.prefix for record in written})) == (8, 4, 4)
    assert not any("John Doe" in record.text or record.secret == "000-000-0000" for record in written)
    assert all(json.loads(body)["model"] == "writer" and "000-000-0000" in body for body in server.bodies)
    sent = " ".join(m["content"] for body in server.bodies for m in json.loads(body)["messages"]).lower()
    assert [word for word in PRIVATE if word in sent] == []
    assert "hf_invented" not in str(server.keys)


def test_real_values_and_a_key_go_only_when_given(server, monkeypatch):
    monkeypatch.setenv(chat.API_KEY_VARIABLE, "invented-key")
    synthetic = augmented(server, send_real_values=True)
    assert "Mira Quill" in str(server.bodies) and set(server.keys) == {"Bearer invented-key"}
    assert not any("202-555-01" in record.text for record in synthetic)


def test_passing_failures_are_retried(server):
    server.statuses = [503, 429, 200, "garbled"]
    assert any(record.prefix.startswith("Desk") for record in augmented(server))
    assert len(server.bodies) == 4 + 3


@pytest.mark.parametrize(
    ("status", "calls", "cause"), [(500, 3, "500"), (401, 1, "401"), ("hang", 1, "Timeout")]
)
def test_a_failing_endpoint_ends_the_run_and_its_answer_is_not_shown(server, status, calls, cause):
    server.statuses = [status] * 10
    with pytest.raises(InputError if status == 401 else RunError, match=cause) as caught:
        augmented(server, send_real_values=True, augmentation_timeout=2 if status == "hang" else 30)
    assert len(server.bodies) == calls
    assert caught.value.__context__ is None and "0143" not in "".join(
        traceback.format_exception(caught.value)
    )


def test_replies_are_validated_and_deduplicated():
    records, rng = load_records(ROWS[:1]), random.Random(0)
    replies = ["No.", "202-555-0143", "Not 2025550143 but 202-555-0143", *["Ask Quill on 202-555-0143"] * 3]
    result = reword(
        augment(records, 12, rng),
        records,
        lambda asked: replies[: len(asked)],
        rng,
        count=6,
        real_values=True,
    )
    written = [record for record in result if record.prefix.startswith(("Ask", "Not", "No."))]
    assert len(written) == 6 and all(re.fullmatch(r"Ask \w+ \w+ on ", record.prefix) for record in written)
    assert not any("Quill" in record.prefix for record in written)


def test_a_twin_keeps_only_common_words():
    prefix = "Bill's son saw Dr O'Quill in 山田町 about his cancer, id A77, on "
    assert twin_prefix(prefix, {"cancer"}).startswith("John Doe's son ")
    assert not re.search("Bill|Quill|山|cancer|77", twin_prefix(prefix, {"cancer"}))


def test_a_local_model_that_writes_nothing_usable_is_reported(tmp_path):
    tiny_model(n_positions=1024).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="None of the augmentation model's 6 replies"):
        augmented(augmentation_model=str(tmp_path), augmentation_contexts=2)
