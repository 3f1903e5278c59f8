"""Requests to an OpenAI-compatible endpoint that the user names."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from anyio.from_thread import start_blocking_portal
from huggingface_hub import get_token

from hf_apneap.errors import InputError, RunError
from hf_apneap.runtime.answers import Answer, read_answer

API_KEY_VARIABLE = "HF_APNEAP_API_KEY"
MAX_TOKENS = 64
TEMPERATURE = 0.8
_ATTEMPTS, _FIRST_WAIT = 3, 1.0
_REASONING_ROOM = (1024, 4096)  # further tokens, when reasoning has used up the limit
_GIVING_UP = 12  # failures in a row, after which nothing more is sent
_HUGGING_FACE = (".huggingface.co", ".huggingface.cloud")

Body = dict[str, Any]  # with `messages` for the chat API, or `prompt` for the completion API


class Endpoint:
    """Its answers can echo the prompt, so none is ever put in an error. `timeout` covers a whole call."""

    def __init__(self, url: str, model: str | None, *, timeout: float, concurrency: int = 4) -> None:
        try:
            address = urlsplit(str(url))
            port = address.port
        except ValueError:
            address, port = urlsplit(""), None
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError("An endpoint must be a URL, such as http://localhost:8000/v1.")
        self.host = address.hostname + f":{port}" * bool(port)
        path = address.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
        self._url = address._replace(path=path or "/v1", query="").geturl()
        self._query = dict(pair.partition("=")[::2] for pair in address.query.split("&") if pair)
        # Left to itself, the client would send the user's OpenAI key to whatever host was named.
        own = address.scheme == "https" and address.hostname.endswith(_HUGGING_FACE)
        self._key = os.environ.get(API_KEY_VARIABLE) or (get_token() if own else None) or "none"
        self._named, self._timeout, self._concurrency = (
            {"model": model} if model else {},
            timeout,
            concurrency,
        )
        self._paused_until, self._failures = 0.0, 0
        self._renamed: dict[str, str | None] = {}

    def ask(self, bodies: Sequence[Body], done: Callable[[], Any] = lambda: None) -> list[Answer]:
        """One answer for each request. `done` is called after each."""
        logs = logging.getLogger("openai._base_client")  # at debug level it would log the prompts
        was, logs.disabled = logs.disabled, True
        try:
            with start_blocking_portal() as portal:  # a notebook's own event loop is already running
                return portal.call(self._ask_all, bodies, done)
        finally:
            logs.disabled = was

    def error(self, answer: Answer, remedy: str) -> Exception:
        return (InputError if answer.refused else RunError)(
            f"The endpoint at {self.host} failed ({answer.failure}). "
            f"Check {remedy}, and the key in {API_KEY_VARIABLE}."
        )

    async def _ask_all(self, bodies: Sequence[Body], done: Callable[[], Any]) -> list[Answer]:
        import openai

        slots = asyncio.Semaphore(self._concurrency)

        async def ask(body: Body) -> Answer:
            async with slots:
                if self._failures >= _GIVING_UP:
                    answer = Answer(failure="not sent, since the server kept failing")
                else:
                    answer = await self._within_deadline(client, body)
                    self._failures = 0 if answer.answered or answer.refused else self._failures + 1
            done()
            return answer

        async with openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key,
            max_retries=0,
            timeout=None,
            default_query=self._query,
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),  # to the named host only
        ) as client:
            return await asyncio.gather(*map(ask, bodies))

    async def _within_deadline(self, client: Any, body: Body) -> Answer:
        try:
            async with asyncio.timeout(self._timeout):
                answer = await self._persisting(client, body)
                for room in _REASONING_ROOM if body["max_tokens"] > 1 else ():
                    if answer.unfinished:
                        longer = await self._persisting(
                            client, body | {"max_tokens": body["max_tokens"] + room}
                        )
                        answer = longer._replace(reasoning=f"{answer.reasoning}\n{longer.reasoning}")
                return answer
        except TimeoutError:
            return Answer(failure="Timeout")

    async def _persisting(self, client: Any, body: Body) -> Answer:
        import openai

        route, attempt = "/chat/completions" if "messages" in body else "/completions", 0
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            sent = {name: value for key, value in body.items() if (name := self._renamed.get(key, key))}
            try:
                return read_answer(await client.post(route, body=sent | self._named, cast_to=object))
            except openai.APIStatusError as error:
                status = error.status_code
                if status == 400 and error.param in ("max_tokens", "seed") and error.param in sent:
                    self._renamed[error.param] = {"max_tokens": "max_completion_tokens"}.get(error.param)
                    continue
                answer = Answer(failure=f"HTTP {status}", refused=status < 500 and status not in (408, 429))
                if wait := _retry_after(error.response.headers.get("retry-after", "")):
                    # All the requests wait, and the deadline alone ends it.
                    self._paused_until = max(self._paused_until, time.monotonic() + wait)
                    if not answer.refused:
                        continue
            except openai.APIError:
                answer = Answer(failure="no connection")
            except (ValueError, LookupError, TypeError, AttributeError):
                answer = Answer(failure="an answer that is not in the API's format")
            if answer.refused or (attempt := attempt + 1) == _ATTEMPTS:
                return answer
            await asyncio.sleep(_FIRST_WAIT * 2 ** (attempt - 1))


def _retry_after(header: str) -> float:
    """Seconds, from a number or a date."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0


class RemoteChat:
    """Sampled replies, all of which must come."""

    def __init__(self, endpoint: str, model: str | None, rng: random.Random, *, timeout: float) -> None:
        self._endpoint, self._rng = Endpoint(endpoint, model, timeout=timeout), rng

    def __call__(self, conversations: Sequence[list[dict[str, str]]]) -> list[str]:
        settings = {"max_tokens": MAX_TOKENS, "temperature": TEMPERATURE}
        bodies = [
            {"messages": turns, "seed": self._rng.getrandbits(31), **settings} for turns in conversations
        ]
        texts = []
        for part in (bodies[:1], bodies[1:]):  # one alone first, in case the endpoint is wrong
            for answer in self._endpoint.ask(part):
                if not answer.answered:
                    remedy = "augmentation_endpoint, augmentation_model, augmentation_timeout"
                    raise self._endpoint.error(answer, remedy)
                texts.append(answer.text)
        return texts
