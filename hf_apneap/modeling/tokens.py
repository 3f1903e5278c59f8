"""From text to tokens, with the secret's tokens found by character offsets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from jinja2 import TemplateError
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.modeling.templates import Template
from hf_apneap.modeling.vocabulary import Vocabulary, decode_after

Text = str | list[dict[str, str]]

MAX_LENGTH = 1024
_GENERATION_ROOM = 8
_OPENING, _CHARACTERS_A_TOKEN = 32, 6
_CUT_MARGIN = 256  # tokens beside a cut, which may differ from those of the whole text
_MARK = "\ue000"  # a private-use character, which templates leave alone


class Unscorable(InputError):
    """A record that this model and tokenizer cannot score. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """A record's tokens. The secret's tokens spell `lead + value + trail`: a token may straddle its edges."""

    record: Record
    context: list[int] = field(repr=False)
    secret: list[int] = field(repr=False)
    following: list[int] = field(repr=False)
    lead: str = field(repr=False)
    value: str = field(repr=False)
    trail: str = field(repr=False)

    @property
    def ids(self) -> list[int]:
        return self.context + self.secret

    @property
    def chance(self) -> float:
        """That one blind guess hits the value."""
        return self.record.traits.chance(self.value)

    @property
    def positions(self) -> range:
        """Where the secret's tokens stand in `ids`."""
        return range(len(self.context), len(self.context) + len(self.secret))


class Window(list[int]):
    """Ordinary text as tokens. Those before `first` are a conversation's prompt: read, but not scored."""

    def __init__(self, ids: Iterable[int], first: int = 1) -> None:
        super().__init__(ids)
        self.first = first


def scored(ids: Sequence[int]) -> range:
    return range(ids.first if isinstance(ids, Window) else 1, len(ids))


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two begin with alike."""
    pairs = list(zip(first, second, strict=False))
    return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))


class Encoder:
    """Tokenises records and ordinary text as the model saw them in training."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a processor wraps its tokenizer
        if not getattr(self.tokenizer, "is_fast", False):
            raise InputError("The tokenizer gives no character offsets. Load it with use_fast=True.")
        self.template = Template(self.tokenizer)
        config = model.config.get_text_config()
        limits = [getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len")]
        self.max_length: int = min([MAX_LENGTH, *(limit for limit in limits if limit and limit > 0)])
        self._vocab_size: int = config.vocab_size
        stops = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        self.stops: set[int] = {*(stops if isinstance(stops, list) else [stops]), self.tokenizer.eos_token_id}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer, self._vocab_size)

    @property
    def start_token(self) -> int | None:
        """What a document starts from: BOS, or the EOS that ended the one before."""
        bos = self.tokenizer.bos_token_id
        return self.tokenizer.eos_token_id if bos is None else bos

    def encode(self, record: Record) -> Encoded:
        """Raises `Unscorable`."""
        if record.logged and record.messages and not self.tokenizer.chat_template:
            record = record.as_plain_text()
        text, start = self._render(record)
        ids, inside = self._around(text, start, start + len(record.secret), special=not record.messages)
        if not inside:
            raise Unscorable("the tokenizer drops the secret")
        first, last = inside[0], inside[-1] + 1
        context, secret = ids[:first], ids[first:last]
        if self.tokenizer.unk_token_id in secret:
            raise Unscorable("the tokenizer has no tokens for part of the secret")
        if not context:  # only here: elsewhere an added BOS would hide memorisation
            if self.start_token is None:
                raise Unscorable("the secret has no left context and the tokenizer has no BOS token")
            context = [self.start_token]
        room = self.max_length - len(secret) - _GENERATION_ROOM
        if room < 2:
            raise Unscorable(f"the secret is longer than the window of {self.max_length} tokens")
        if len(context) > room:
            opening = context[:1] if context[0] == self.tokenizer.bos_token_id else []
            context = opening + context[len(context) - room + len(opening) :]
        spelt = decode_after(self.tokenizer, context, secret)
        # A normalising tokenizer may spell the secret otherwise; then its spelling is what can leak.
        lead, value, trail = spelt.partition(
            record.secret if record.secret in spelt else spelt.strip() or " "
        )
        if not value.strip():
            raise Unscorable("the secret is blank once tokenised")
        following = ids[last:][: self.max_length - len(context) - len(secret)]
        return Encoded(record, context, secret, following, lead, value, trail)

    def encode_all(self, records: Iterable[Record]) -> tuple[list[Encoded], list[tuple[Record, str]]]:
        """The records that can be scored, and the others with the reason."""
        encoded, unscored = [], []
        for record in records:
            try:
                encoded.append(self.encode(record))
            except Unscorable as error:
                unscored.append((record, str(error)))
        return encoded, unscored

    def encode_texts(self, texts: Iterable[Text], *, window: int = 128) -> list[list[int]]:
        """Ordinary text, cut into windows of at least two tokens. A conversation's prompt comes on top."""
        window, windows = min(window, self.max_length), list[list[int]]()
        for text in texts:
            plain = isinstance(text, str)
            ids, _ = self.tokenise(text if isinstance(text, str) else self.chat(text), special=plain)
            if not isinstance(text, str) and 0 < (first := self._first_reply(text, ids)) < len(ids):
                skipped = max(0, min(first - 1, min(len(ids), first + window) - self.max_length))
                windows.append(Window(ids[skipped : first + window][: self.max_length], first - skipped))
                ids = ids[first + window :]
            windows += [ids[start : start + window] for start in range(0, len(ids) - 1, window)]
        return windows

    def prompt(self, messages: Sequence[dict[str, str]], *, room: int = _GENERATION_ROOM) -> list[int]:
        """A conversation up to where the assistant begins, leaving `room` in the window."""
        ids, _ = self.tokenise(self.chat(messages, add_generation_prompt=True), special=False)
        return ids[-max(1, self.max_length - room) :]

    def _first_reply(self, messages: Sequence[dict[str, str]], ids: list[int]) -> int:
        """Where the assistant first speaks, or 0 if it never does."""
        turn = next((index for index, m in enumerate(messages) if m["role"] == "assistant"), 0)
        if not turn:
            return 0
        asked, _ = self.tokenise(self.chat(messages[:turn], add_generation_prompt=True), special=False)
        return shared_length(asked, ids)

    def tokenise(self, text: str, *, special: bool) -> tuple[list[int], list[tuple[int, int]]]:
        tokens = self.tokenizer(text, add_special_tokens=special, return_offsets_mapping=True, verbose=False)
        ids, offsets = tokens["input_ids"], tokens["offset_mapping"]
        if ids and max(ids) >= self._vocab_size:
            raise InputError("The tokenizer gives ids that the model lacks. Use the model's own tokenizer.")
        doubled = ids[:2] == [self.tokenizer.bos_token_id] * 2 and offsets[0][1] == 0
        return (ids[1:], offsets[1:]) if doubled else (ids, offsets)

    def _around(self, text: str, start: int, end: int, *, special: bool) -> tuple[list[int], list[int]]:
        """The tokens of the text, and the indices of the secret's. A long text loses what no window could
        hold, but for its opening, which may spell a BOS."""
        enough = self.max_length + _CUT_MARGIN
        reach = _CHARACTERS_A_TOKEN * enough
        while True:
            cut, near = max(0, start - reach - _OPENING), text[: end + reach]
            ids, offsets = self.tokenise(near[:_OPENING] + near[_OPENING + cut :], special=special)
            inside = [
                at for at, (left, right) in enumerate(offsets) if left < end - cut and right > start - cut
            ]
            if not inside or (
                (not cut or inside[0] > enough) and (len(near) == len(text) or len(ids) - inside[-1] > enough)
            ):
                return ids, inside
            reach *= 2

    def _render(self, record: Record) -> tuple[str, int]:
        """The text that the model reads, and where the secret starts in it."""
        if not record.messages:
            return record.text, record.start
        text = self.chat(record.messages)
        start = self.chat(record.rewrite(secret=_MARK).messages or []).find(_MARK)
        if start < 0 or not text.startswith(record.secret, start):
            raise Unscorable("the chat template drops or rewrites the secret")
        return text, start

    def chat(self, messages: Sequence[dict[str, str]], **options: bool) -> str:
        if not self.tokenizer.chat_template:
            raise Unscorable("the data holds conversations, but the tokenizer has no chat template")
        try:
            return self.template(messages, **options)
        except TemplateError:  # its message may quote the conversation
            raise Unscorable("the chat template refuses the conversation; check its roles") from None
