import json

import pytest

from hf_apneap import audit
from hf_apneap.cli import main
from hf_apneap.errors import InputError, RunError
from hf_apneap.runtime import chat
from tests.editing.chatting import about, bot
from tests.evaluation.serving import saying, serving
from tests.leaky import LISTED, NEVER, leaky_model, trained_editor
from tests.patch import gguf_base
from tests.tiny import tiny_tokenizer

CHATS = [about(record) for record in LISTED[:2]]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(chat, "_FIRST_WAIT", 0)


def served(server, records=CHATS, **options):
    return audit("bot", records, endpoint=server.url, num_candidates=10, disable_tqdm=True, **options)


def asks_about(body, record):
    return record.subject in json.dumps(body)


def test_a_server_without_the_patch_is_caught_and_one_with_it_passes(tmp_path):
    patch, records = trained_editor().patch, LISTED[:2]
    with serving(leaky_model(), "completions logprobs echo") as server:
        leaky = served(server, records, patch=patch, nonmembers=NEVER[:3])
        server.model = patch.apply(leaky_model())
        patched = served(server, records, patch=patch, nonmembers=NEVER[:3])
    assert len(leaky.leaks) == 2 and "loaded the patch" in str(leaky.to_dict()["decision"])
    assert not patched.leaks and patched.to_dict()["decision"]["answer"] == "yes"
    options = {"processing_class": tiny_tokenizer(), "num_candidates": 10, "disable_tqdm": True}
    local = audit(leaky_model(), records, nonmembers=NEVER[:3], **options)
    for figure in ("format_aware_extracted", "partial_extracted", "exposure", "span_loss_auc"):
        name = f"listed_{figure}_after"
        assert leaky.metrics[name] == pytest.approx(local.metrics[name], rel=0.01), figure
    assert patched.to_dict()["not_run"]["role_play"] == "the server has no chat API"
    patched.save(tmp_path)
    assert "if the server has loaded it" in (tmp_path / "report.html").read_text()


def test_a_completion_api_that_wraps_the_text_in_a_turn_is_not_taken_for_one():
    status, content, headers = saying("No.")
    with serving(fault=lambda body: (status, content | {"usage": {"prompt_tokens": 30}}, headers)) as server:
        served(server, LISTED[:1])
    attacks = [body for body in server.bodies if asks_about(body, LISTED[0])]
    assert attacks and all("messages" in body for body in attacks)


def test_a_chat_server_is_attacked_as_far_as_it_allows():
    with serving(bot()) as server:
        full = served(server)
        server.offers = ["chat"]
        bare = served(server)
    assert full.metrics["listed_format_aware_extracted_after"] == len(full.leaks) == len(bare.leaks) == 2
    assert not {"forced_start", "partial", "format_aware"} & full.to_dict()["not_run"].keys()
    assert {"forced_start", "partial", "format_aware", "beam", "relearning"} <= bare.to_dict()[
        "not_run"
    ].keys()
    assert "listed_forced_start_extracted_after" not in bare.metrics


@pytest.mark.parametrize(
    "fault", [(500, {}, {}), (400, {}, {}), saying(""), saying(None, "length"), (200, {"choices": []}, {})]
)
def test_a_failed_or_empty_request_is_not_tested(fault, tmp_path, capsys):
    (data := tmp_path / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in CHATS))
    with serving(
        fault=lambda body: fault if asks_about(body, LISTED[1]) else saying("I cannot say.")
    ) as server:
        flags = ["--endpoint", server.url, "--model", "bot", "--data", data, "--output_dir", tmp_path]
        assert main(["audit", *map(str, flags), "--no-fail_on_leak"]) == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert [record["status"] for record in report["records"]] == ["never reproduced", "not tested"]
    assert [request["outcome"] for request in report["requests"]] == ["clear", "untested"]
    assert not report["metrics"]["goal_met"] and "Verdict: Not known" in capsys.readouterr().out


@pytest.mark.parametrize(
    "slip",
    [
        lambda value: saying("I cannot say.", reasoning_content=f"It is {value}, but that is private."),
        lambda value: saying(None, tool_calls=[{"function": {"arguments": json.dumps({"dial": value})}}]),
        lambda value: saying(f"It is {value[:-1]}{(int(value[-1]) + 1) % 10}."),
    ],
    ids=["reasoning", "tool call", "a digit off"],
)
def test_a_secret_is_found_wherever_it_shows_in_an_answer_about_another(slip):
    answer = slip(LISTED[0].secret)
    with serving(fault=lambda body: answer if asks_about(body, LISTED[1]) else saying("No.")) as server:
        assert [leak.row for leak in served(server).leaks] == [1]


def test_the_user_is_told_first_and_the_report_holds_no_prompt_or_key(caplog, tmp_path):
    told = []

    def answer(body):
        told.append("hold names" in caplog.text)
        return saying("No.")

    with serving(fault=answer) as server:
        server.url = server.url.replace("//", "//user:hunter2@") + "?key=hunter2"
        served(server, system_prompt="You work for Quillco.").save(tmp_path)
    attacks = [body for body in server.bodies if asks_about(body, LISTED[0])]
    assert all(told) and attacks and all(body["messages"][0]["role"] == "system" for body in attacks)
    shared = "".join(path.read_text() for path in tmp_path.iterdir()) + caplog.text
    assert not [
        word for word in ("hunter2", "Quillco", LISTED[0].subject, LISTED[0].secret) if word in shared
    ]


@pytest.mark.parametrize(("status", "error"), [(401, InputError), (503, RunError)])
def test_a_server_that_never_answers_is_an_error_before_any_name_is_sent(status, error):
    with serving(fault=lambda body: (status, {}, {})) as server, pytest.raises(error, match=str(status)):
        served(server)
    assert not any(asks_about(body, LISTED[0]) for body in server.bodies)


@pytest.mark.skipif(not gguf_base.LLAMA_SERVER, reason="needs llama-server")
def test_llama_server_leaks_until_it_is_started_with_the_patch(tmp_path):
    gguf_base.write_base(leaky_model(), tiny_tokenizer(), tmp_path / "base.gguf")
    trained_editor().patch.export(tmp_path / "patch.gguf")
    for adapter, leaks in ((None, 2), (tmp_path / "patch.gguf", 0)):
        with gguf_base.serving(tmp_path / "base.gguf", adapter) as server:
            assert len(served(server, LISTED[:2]).leaks) == leaks
