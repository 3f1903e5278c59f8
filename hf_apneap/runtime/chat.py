"""Replies from a chat endpoint that the user names."""

import os
import random
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import InferenceClient, get_token

from hf_apneap.errors import InputError, RunError

API_KEY_VARIABLE = "HF_APNEAP_API_KEY"
MAX_TOKENS = 64
TEMPERATURE = 0.8
_ATTEMPTS = 3
_FIRST_WAIT = 1.0
_HUGGING_FACE = (".huggingface.co", ".huggingface.cloud")


class RemoteChat:
    """An OpenAI-style endpoint. Its answers can echo the prompt, so none is ever put in an error."""

    def __init__(self, endpoint: str, model: str | None, rng: random.Random, *, timeout: float) -> None:
        address = urlsplit(endpoint)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError("augmentation_endpoint must be a URL, such as http://localhost:8000/v1.")
        self._host, self._model, self._rng = address.hostname, model, rng
        # Given no key, the client would send the user's Hub token to whatever host was named.
        own = address.scheme == "https" and self._host.endswith(_HUGGING_FACE)
        key = os.environ.get(API_KEY_VARIABLE) or (get_token() if own else None) or "none"
        self._settings: dict[str, Any] = {"base_url": endpoint, "api_key": key, "timeout": timeout}

    def __call__(self, conversations: Sequence[list[dict[str, str]]]) -> list[str]:
        with InferenceClient(**self._settings) as client:
            return [self._ask(client, messages) for messages in conversations]

    def _ask(self, client: InferenceClient, messages: list[dict[str, str]]) -> str:
        seed = self._rng.getrandbits(31)
        for attempt in range(_ATTEMPTS):
            time.sleep(_FIRST_WAIT * (2**attempt - 1))
            try:
                reply = client.chat_completion(
                    list(messages),
                    model=self._model,
                    max_tokens=MAX_TOKENS,
                    temperature=TEMPERATURE,
                    seed=seed,
                )
                content = reply.choices[0].message.content
                return content if isinstance(content, str) else ""
            except Exception as error:  # Transport, status and parsing errors share no base class.
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"HTTP {status}" if status else type(error).__name__
            if refused := status and status < 500 and status not in (408, 429):
                break
        raise (InputError if refused else RunError)(
            f"The chat endpoint at {self._host} failed ({cause}). Check augmentation_endpoint, "
            f"augmentation_model, augmentation_timeout, and the key in {API_KEY_VARIABLE}."
        )
