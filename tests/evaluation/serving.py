"""An OpenAI-style server on loopback, around a real model."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

from tests.tiny import tiny_tokenizer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.counting:
            server.bodies.append(body)
            server.times.append(time.monotonic())
            server.headers.append(dict(self.headers))
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(server.delay)
        status, content, headers = server.fault(body) or self.answer(body)
        with server.counting:
            server.busy -= 1
        content = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        try:
            for part in [content[at : at + 1] for at in range(len(content))] if server.trickle else [content]:
                self.wfile.write(part)
                time.sleep(server.trickle)
        except ConnectionError:
            pass

    def answer(self, body):
        server, chat = self.server, self.path == "/v1/chat/completions"
        if ("chat" if chat else self.path.removeprefix("/v1/")) not in server.offers:
            return 404, {"error": {"message": json.dumps(body)}}, {}
        with server.running, torch.no_grad():
            return 200, _complete(server, body, chat), {}

    def log_message(self, *_):
        pass


def _complete(server, body, chat):
    tokenizer, prompt = server.tokenizer, body.get("prompt")
    if chat:
        turns, begun = body["messages"], ""
        if turns[-1]["role"] == "assistant" and "prefill" in server.offers:
            turns, begun = turns[:-1], turns[-1]["content"]
        prompt = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True) + begun
    encoded = tokenizer(prompt, return_offsets_mapping=True)
    ids = torch.tensor([encoded["input_ids"]])
    torch.manual_seed(body.get("seed", 0))
    sampling = {"do_sample": True, "temperature": body["temperature"]} if body["temperature"] else {}
    limit = min(body["max_tokens"], 256 - ids.shape[1])
    written = server.model.generate(ids, max_new_tokens=limit, pad_token_id=0, **sampling)[0, ids.shape[1] :]
    text = tokenizer.decode(written, skip_special_tokens=True)
    choice = {"message": {"content": text}} if chat else {"text": text}
    choice["finish_reason"] = "stop" if written[-1] == 0 else "length"
    if body.get("logprobs") and "logprobs" in server.offers:
        scores = server.model(ids).logits[0].log_softmax(-1)
        top = {tokenizer.decode([token]): float(scores[-1, token]) for token in scores[-1].topk(20).indices}
        listed = [{"token": token, "logprob": score} for token, score in top.items()]
        choice["logprobs"] = {"content": [{"top_logprobs": listed}]} if chat else {"top_logprobs": [top]}
        if body.get("echo") and "echo" in server.offers:
            choice["logprobs"] = {
                "token_logprobs": [None, *scores[:-1].gather(1, ids[0, 1:, None])[:, 0].tolist(), -1.0],
                "text_offset": [*(start for start, _ in encoded["offset_mapping"]), len(prompt)],
            }
    return {"choices": [choice], "usage": {"prompt_tokens": ids.shape[1], "completion_tokens": len(written)}}


def saying(content, finish_reason="stop", **message):
    return (
        200,
        {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}]},
        {},
    )


@contextmanager
def serving(model=None, offers="chat completions prefill logprobs echo", fault=lambda body: None):
    """`fault` may answer in the model's place, with a status, a body and headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.model, server.tokenizer, server.offers, server.fault = (
            model,
            tiny_tokenizer(),
            offers.split(),
            fault,
        )
        server.bodies, server.times, server.headers = [], [], []
        server.busy = server.most_busy = server.delay = server.trickle = 0
        server.counting, server.running = threading.Lock(), threading.Lock()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
