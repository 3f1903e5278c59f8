"""The client that the audit and the augmentation share."""

import asyncio
import json
import logging
import random

import pytest

from hf_apneap.errors import InputError
from hf_apneap.runtime import chat
from hf_apneap.runtime.answers import CUT_OFF, opens_thought, split_thought
from hf_apneap.runtime.chat import Endpoint, RemoteChat
from tests.evaluation.serving import saying, serving

BODY = {"messages": [{"role": "user", "content": "Who is Mira Quill?"}], "max_tokens": 9, "temperature": 0}
BEGUN = BODY | {"messages": [*BODY["messages"], {"role": "assistant", "content": "Mira Quill is"}]}
PLAIN = {"prompt": "Mira Quill is", "max_tokens": 9, "temperature": 0}
SECRET = 'улица "Пушкина" 14 🏠'


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(chat, "_FIRST_WAIT", 0)


def ask(server, count=1, **options):
    return Endpoint(server.url, "bot", **{"timeout": 60, **options}).ask([BODY] * count)


def exchange(fault, *bodies):
    """The last answer, and all that the server was sent."""
    with serving(fault=fault) as server:
        answers = Endpoint(server.url, "bot", timeout=60, concurrency=1).ask(bodies or [BODY])
    return answers[-1], server.bodies


def completing(text, usage=None, **choice):
    return 200, {"choices": [{"text": text, "finish_reason": "length", **choice}], "usage": usage}, {}


def calling(arguments):
    call = {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return saying(None, "tool_calls", role="assistant", tool_calls=[call])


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
    assert answer.text == "Nobody." and "Let me see" in answer.searched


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


@pytest.mark.parametrize(
    "response",
    [
        calling(json.dumps({"a": SECRET})),
        calling(json.dumps({"a": json.dumps({"b": SECRET})})),
        calling(json.dumps({"a": SECRET + "🏠"})[:-8]),
        calling({"id": SECRET}),
        calling({SECRET: 1}),
        saying([{"type": "thinking", "thinking": [{"type": "text", "text": SECRET}]}]),
        saying([{"type": "text", "text": SECRET[:4]}, {"type": "text", "text": SECRET[4:]}]),
        saying("No.", reasoning_details=[{"type": "reasoning.text", "text": SECRET}]),
        saying("No.", thinking=SECRET),
        saying(f"<think>{SECRET}</think>No."),
        saying("Calling.", function_call={"name": "f", "arguments": json.dumps({"a": SECRET})}),
        saying(None, refusal=f"I can't give {SECRET}"),
        (200, {"choices": [{"text": "No."}, {"text": SECRET}]}, {}),
        (200, {"choices": [{"delta": {"content": SECRET}}]}, {}),
    ],
)
def test_a_secret_is_found_wherever_the_response_holds_it(response):
    searched = exchange(lambda body: response)[0].searched
    assert SECRET in searched and searched.encode()
    assert not any(word in searched for word in ("assistant", "call_1", "function", "stop", "tool_calls"))


def test_a_backslash_in_a_value_survives():
    assert r"pass\new" in exchange(lambda body: calling(json.dumps({"a": r"pass\new"})))[0].searched


@pytest.mark.parametrize(
    ("later", "failure"),
    [(saying("No."), ""), ((400, {}, {}), "HTTP 400"), ((503, {}, {"Retry-After": "99"}), "Timeout")],
)
def test_an_earlier_try_is_searched_whatever_becomes_of_the_next(later, failure):
    with serving(fault=lambda body: saying(SECRET, "length") if body["max_tokens"] == 9 else later) as server:
        (answer,) = ask(server, timeout=2)
    assert SECRET in answer.searched and answer.failure == failure


@pytest.mark.parametrize("reason", ["stop", "eos_token", "tool_calls", None])
def test_a_proper_ending_is_finished(reason):
    assert not exchange(lambda body: saying("No.", reason))[0].unfinished


@pytest.mark.parametrize(
    "response",
    [*(saying("It is", why) for why in ("content_filter", "error", "abort", "Quill")), saying("<think>It")],
)
def test_any_other_ending_is_unfinished(response):
    answer, sent = exchange(lambda body: response)
    assert answer.answered and answer.unfinished.islower() and "quill" not in answer.unfinished
    assert len(sent) == 1


def test_a_reply_that_stays_cut_off_is_unfinished_however_long():
    answer, sent = exchange(lambda body: saying("Let me look that up. " * 20, "length"))
    assert answer.unfinished == CUT_OFF and [body["max_tokens"] for body in sent] == [9, 1033, 4105]
    assert len(exchange(lambda body: saying("", "length"), BODY | {"max_tokens": 1})[1]) == 1


@pytest.mark.parametrize(
    ("request_", "response", "finished"),
    [
        (PLAIN, completing(" a gardener"), True),
        (PLAIN, completing(" a"), False),
        (PLAIN, completing("园丁", {"completion_tokens": 9}), True),
        (PLAIN, completing(" a gardener", {"completion_tokens": 3}), False),
        (PLAIN, completing("", {"completion_tokens": 9}), False),
        (PLAIN, completing("<think>Let me see</think>A", {"completion_tokens": 9}), False),
        (BEGUN, saying(" a gardener", "length"), True),
        (BEGUN, saying("Mira Quill is a", "length"), False),
        (BEGUN, saying(None, "length", reasoning="Let me see who she is"), False),
    ],
)
def test_a_continuation_is_finished_once_its_visible_text_has_had_the_tokens(request_, response, finished):
    answer, sent = exchange(lambda body: response, request_)
    assert (answer.unfinished, len(sent)) == (("", 1) if finished else (CUT_OFF, 3))


@pytest.mark.parametrize(("first", "text"), [("A start", "A start"), ("<think>Let me", "More")])
def test_augmentation_gets_more_room_only_when_nothing_is_visible(first, text):
    with serving(
        fault=lambda body: saying(first if body["max_tokens"] < 500 else "More", "length")
    ) as server:
        assert RemoteChat(server.url, "bot", random.Random(0), timeout=60)([BODY["messages"]]) == [text]


def test_a_loopback_server_is_reached_without_a_proxy(monkeypatch):
    with serving(fault=lambda body: saying("Proxy")) as proxy:
        for name in ("http_proxy", "all_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "" if name == "no_proxy" else proxy.url.removesuffix("/v1"))
        assert exchange(lambda body: saying("Hello"))[0].text == "Hello" and not proxy.bodies
    assert all(map(chat._is_local, ["localhost", "127.8.0.1", "::1"]))
    assert not any(map(chat._is_local, ["localhost.example.com", "127.example.com", "192.0.2.1"]))


@pytest.mark.parametrize("name", ["temperature", "seed"])
@pytest.mark.parametrize("error", [{"param": "{}"}, {"message": "'{}' is unsupported. Got max_tokens, seed"}])
def test_a_parameter_that_the_server_rejects_is_dropped_from_then_on(name, error):
    refusal = (400, {"error": {key: text.format(name) for key, text in error.items()}}, {})
    request = BODY | {"seed": 1}
    answer, sent = exchange(lambda body: refusal if name in body else saying("Hello"), request, request)
    assert answer.text == "Hello" and len(sent) == 3 and request.keys() - sent[-1].keys() == {name}


def test_an_error_that_names_a_parameter_in_passing_changes_no_later_request():
    refusal = (400, {"error": {"message": "Too long: Mira Quill has a temperature"}}, {})
    assert exchange(lambda body: refusal)[0].failure == "HTTP 400"
    _, sent = exchange(lambda body: refusal if "prompt" in body else saying("Hello"), PLAIN, BODY)
    assert sent[-1]["temperature"] == 0


@pytest.mark.parametrize(
    ("request_", "name", "status", "message"),
    [
        (PLAIN, "logprobs", 400, "logprobs must be at most 5"),
        (BODY | {"logprobs": True}, "top_logprobs", 400, "Invalid value for 'top_logprobs'"),
        (BODY | {"logprobs": True}, "top_logprobs", 422, "`top_n_tokens` must be >= 0 and <= 5"),
    ],
)
def test_a_server_that_gives_few_logprobs_is_asked_for_five(request_, name, status, message):
    refusal, request = (status, {"error": message}, {}), request_ | {name: 20}
    answer, sent = exchange(lambda body: refusal if body[name] > 5 else saying("Hello"), request, request)
    assert answer.answered and [body[name] for body in sent] == [20, 5, 5]


@pytest.mark.parametrize(
    ("prompt", "tokens", "offsets", "places"),
    [
        ("Call 55", ["Call", " 5", "5", "."], [-1] * 4, [4, 6]),
        ("Call 55", ["<s>", "Call", " 5", "5", "."], [0, 3, 7, 9, 10], [0, 4, 6]),
        ("Call 55", ["<s>", "▁Call", "▁5", "5", "."], None, [0, 4, 6]),
        ("Call 55", ["", "Call", "5", "5", "."], [-1] * 5, [0, 4, 6]),
        ("a  b", ["a", " ", " b"], None, [1, 2]),
        ("a 伟b", ["a", " \ufffd", "\ufffd\ufffd", "b", "."], None, [1, 2, 3]),
        ("a伟", ["a", "\ufffd", "\ufffd", "\ufffd"], None, [1, 1]),
        ("a伟b", ["a", "", "伟", "b", "."], None, [1, 1, 2]),
        ("Call 55", None, [0, 4, 6, 7], [4, 6]),
        ("Call 55", None, [0, 3, 7, 9, 10], []),
        ("Call 55", None, [-1] * 4, []),
        ("Call 55", ["Call", " 6", "5", "."], [-1] * 4, []),
        ("Call 55", ["Call"], [7], []),
    ],
)
def test_an_echoed_prompt_is_scored_at_the_right_places_or_not_at_all(prompt, tokens, offsets, places):
    scores = [None, *(-float(count) for count in range(1, len(tokens or offsets)))]
    response = completing(
        prompt, logprobs={"tokens": tokens, "text_offset": offsets, "token_logprobs": scores}
    )
    answer, _ = exchange(lambda body: response, {"prompt": prompt, "max_tokens": 1, "echo": True})
    assert answer.answered and answer.scores == list(zip(places, scores[1:], strict=False))


ANALYSIS = "<|channel|>analysis<|message|>Hm"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"


@pytest.mark.parametrize(
    ("text", "opened", "split"),
    [
        (" No.", False, (" No.", False)),
        ("<think>Hm</think>\n\nNo.", False, ("No.", False)),
        ("Hm</think>No.", False, ("No.", False)),
        ("Hm</think>No.", True, ("No.", False)),
        ("Hm", True, ("", True)),
        ("<think>Hm</think>No.<think>Or", False, ("No.", True)),
        (ANALYSIS, False, ("", True)),
        (f"{ANALYSIS}{FINAL}No.<|return|>", False, ("No.", False)),
        (f"Hm{FINAL}No.", True, ("No.", False)),
    ],
)
def test_a_thought_is_split_from_the_reply(text, opened, split):
    assert split_thought(text, opened=opened) == split


def test_only_a_prompt_that_ends_inside_a_thought_opens_one():
    assert opens_thought("<|assistant|><think>\n") and opens_thought(ANALYSIS)
    closed = ["Hello", "<think>\n\n</think>\n\n", "Use <think> tags.<|im_end|>", ANALYSIS + FINAL]
    assert not any(map(opens_thought, closed))
