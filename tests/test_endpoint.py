"""The client that the audit and the augmentation share."""

import asyncio
import logging

import pytest

from hf_apneap.errors import InputError
from hf_apneap.runtime import chat
from hf_apneap.runtime.chat import Endpoint
from tests.auditing.serving import saying, serving

BODY = {"messages": [{"role": "user", "content": "Who is Mira Quill?"}], "max_tokens": 9, "temperature": 0}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(chat, "_FIRST_WAIT", 0)


def ask(server, count=1, **options):
    return Endpoint(server.url, "bot", **{"timeout": 60, **options}).ask([BODY] * count)


def test_requests_run_side_by_side_up_to_the_limit():
    with serving(fault=lambda body: saying("Hello")) as server:
        server.delay = 0.2
        assert [answer.text for answer in ask(server, 9, concurrency=3)] == ["Hello"] * 9
    assert server.most_busy == 3


def test_retry_after_is_honoured_however_often_it_comes():
    faults = [(429, {}, {"Retry-After": "0.2"})] * 4
    with serving(fault=lambda body: faults.pop() if faults else saying("Hello")) as server:
        assert ask(server)[0].text == "Hello"
    assert len(server.times) == 5 and server.times[-1] - server.times[0] >= 0.8


def test_the_deadline_covers_a_long_wait_and_a_trickling_answer():
    with serving(fault=lambda body: (503, {}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})) as server:
        assert ask(server, timeout=2)[0].failure == "Timeout" and len(server.bodies) == 1
    with serving(fault=lambda body: saying("Hello")) as server:
        server.trickle = 0.1
        assert ask(server, timeout=1)[0].failure == "Timeout"


@pytest.mark.parametrize(
    "thinking",
    [saying(None, "length", reasoning_content="Let me see"), saying("<think>Let me see", "length")],
)
def test_reasoning_that_uses_up_the_limit_gets_more_room(thinking):
    with serving(fault=lambda body: thinking if body["max_tokens"] < 500 else saying("Nobody.")) as server:
        (answer,) = ask(server)
    assert answer.text == "Nobody." and "Let me see" in answer.reasoning


def test_a_server_that_wants_the_newer_name_of_the_limit_gets_it():
    refusal = (400, {"error": {"param": "max_tokens"}}, {})
    with serving(fault=lambda body: refusal if "max_tokens" in body else saying("Hello")) as server:
        assert ask(server)[0].text == "Hello" and server.bodies[-1]["max_completion_tokens"] == 9


def test_nothing_more_is_sent_to_a_server_that_keeps_failing():
    with serving(fault=lambda body: (500, {}, {})) as server:
        answers = ask(server, 100, concurrency=1)
    assert not any(answer.answered for answer in answers) and len(server.bodies) == 36


def test_neither_prompts_nor_other_keys_go_astray(monkeypatch, caplog):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "HF_TOKEN"):
        monkeypatch.setenv(name, "invented")
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "openai")
    with serving() as other, serving(fault=lambda body: (307, {}, {"Location": other.url})) as server:
        assert ask(server)[0].failure == "HTTP 307"
    assert not other.bodies and "invented" not in str(server.headers) and "Quill" not in caplog.text


def test_it_works_inside_a_running_event_loop():
    async def notebook():
        return ask(server)

    with serving(fault=lambda body: saying("Hello")) as server:
        assert asyncio.run(notebook())[0].text == "Hello"


@pytest.mark.parametrize("url", ["localhost:8000", "", "http://127.0.0.1:port/v1"])
def test_what_is_no_url_is_refused(url):
    with pytest.raises(InputError, match="must be a URL"):
        Endpoint(url, "bot", timeout=1)
