"""Requests to an OpenAI-compatible endpoint that the user names."""

import asyncio
import logging
import os
import random
import re
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from anyio.from_thread import start_blocking_portal
from huggingface_hub import get_token

from hf_apneap.errors import InputError, RunError
from hf_apneap.runtime.answers import CUT_OFF, Answer, Body, read_answer, written_in

API_KEY_VARIABLE = "HF_APNEAP_API_KEY"
MAX_TOKENS = 64
TEMPERATURE = 0.8
_ATTEMPTS, _FIRST_WAIT = 3, 1.0
_ROOM = (1024, 4096)  # further tokens for a reply that was cut off
_FEW_LOGPROBS = 5  # the most that TGI and OpenAI's completion API give
_GIVING_UP = 12  # failures in a row, after which nothing more is sent
_HUGGING_FACE = (".huggingface.co", ".huggingface.cloud")
_PARAMETER = re.compile(r"\b(?:top_)?(max_tokens|seed|temperature|logprobs|n_tokens)\b")


class Endpoint:
    """Its answers can echo the prompt, so none is ever put in an error.

    `timeout` covers all the tries of a request. Without `whole_replies`, a reply that was cut off gets more
    room only if nothing of it is visible.
    """

    def __init__(
        self, url: str, model: str | None, *, timeout: float, concurrency: int = 4, whole_replies: bool = True
    ) -> None:
        try:
            address = urlsplit(str(url))
            port = address.port
        except ValueError:
            address, port = urlsplit(""), None
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError("An endpoint must be a URL, such as http://localhost:8000/v1.")
        self.host = f"{address.hostname}:{port}" if port else address.hostname
        self._local, self._whole_replies = _is_local(address.hostname), whole_replies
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
        self._disliked: set[str] = set()  # parameters that the server does not take as they are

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

        # To the named host only. The context still reads SSL_CERT_FILE, which `trust_env` would turn off.
        direct: dict[str, Any] = {"follow_redirects": False}
        if self._local:
            direct |= {"trust_env": False, "verify": ssl.create_default_context()}
        async with openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key,
            max_retries=0,
            timeout=None,
            default_query=self._query,
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},
            http_client=openai.DefaultAsyncHttpxClient(**direct),
        ) as client:
            return await asyncio.gather(*map(ask, bodies))

    async def _within_deadline(self, client: Any, body: Body) -> Answer:
        written: list[str] = []
        try:
            async with asyncio.timeout(self._timeout):
                for room in (0, *_ROOM) if body["max_tokens"] > 1 else (0,):
                    answer = await self._persisting(client, body, room, written)
                    if answer.unfinished != CUT_OFF or (answer.text.strip() and not self._whole_replies):
                        break
        except TimeoutError:
            answer = Answer(failure="Timeout")
        return answer._replace(searched="\n".join(dict.fromkeys(filter(None, written))))

    async def _persisting(self, client: Any, body: Body, room: int, written: list[str]) -> Answer:
        """Adds to `written` whatever the model writes, also in a try that fails."""
        import openai

        route, attempt = "/chat/completions" if "messages" in body else "/completions", 0
        roomy, disliked = body | {"max_tokens": body["max_tokens"] + room}, set(self._disliked)
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            sent = _adapted(roomy, disliked)
            try:
                response = await client.post(route, body=sent | self._named, cast_to=object)
                self._disliked |= disliked  # only now, since an error can name a parameter in passing
                written.extend(written_in(response))
                return read_answer(response, body)
            except openai.APIStatusError as error:
                status = error.status_code
                if status in (400, 422) and _adapted(roomy, more := disliked | _blamed(error)) != sent:
                    disliked = more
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


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified  # servers announce themselves as 0.0.0.0
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def _blamed(error: Any) -> set[str]:
    """The parameter that an error names, or else the first in its message, which may echo the request."""
    found = _PARAMETER.search(str(error.param or error.body))
    return {found[1].replace("n_tokens", "logprobs")} if found else set()  # TGI says `top_n_tokens`


def _adapted(body: Body, disliked: set[str]) -> Body:
    body = {key: value for key, value in body.items() if key not in disliked & {"seed", "temperature"}}
    if "max_tokens" in disliked and "messages" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")
    count = "top_logprobs" if "messages" in body else "logprobs"
    if "logprobs" in disliked and body.get(count, 0) > _FEW_LOGPROBS:
        body[count] = _FEW_LOGPROBS
    return body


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
        self._endpoint, self._rng = Endpoint(endpoint, model, timeout=timeout, whole_replies=False), rng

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
