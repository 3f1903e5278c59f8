import pytest
import torch
from tokenizers import processors

from hf_apneap import load_records
from hf_apneap.metrics.extraction import complete
from hf_apneap.modeling.branches import secret_log_probs
from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.tokens import Encoder, Unscorable
from tests.leaky import LISTED
from tests.tiny import END, tiny_model, tiny_tokenizer

LONG_TOKEN = "<one token that stands for very many characters>"


def encode(text, secret, tokenizer=None):
    (record,) = load_records([{"text": text, "secret": secret}])
    return Encoder(tiny_model(), tokenizer or tiny_tokenizer()).encode(record)


def bos_tokenizer():
    tokenizer = tiny_tokenizer()
    template = processors.TemplateProcessing(single=f"{END} $A", special_tokens=[(END, 0)])
    tokenizer.backend_tokenizer.post_processor = template
    return tokenizer


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("Call Mira Quill on 202-555-0143.", "Mira Quill"),
        ("🙂 Tel (+44 7700 900123).", "+44 7700 900123"),
        ("Hi José!", "José"),
    ],
)
def test_the_tokens_come_from_one_tokenisation_and_spell_the_secret(text, secret):
    item, tokenizer = encode(text, secret), tiny_tokenizer()
    assert item.ids + item.following == tokenizer(text)["input_ids"]
    assert tokenizer.decode(item.secret) == item.lead + secret + item.trail
    assert secret not in repr(item)


def test_a_bos_is_added_only_without_left_context():
    assert encode("202-555-0143 rang", "202-555-0143").context == [0]
    assert 0 not in encode("On 202-555-0143", "202-555-0143").context


@pytest.mark.parametrize("opening", ["", END])
def test_the_tokenizers_own_bos_stands_once(opening):
    context = encode(f"{opening}On 202-555-0143", "202-555-0143", bos_tokenizer()).context
    assert context[0] == 0 and context.count(0) == 1


def test_a_long_context_is_cut_on_the_left_behind_the_bos():
    item = encode("word " * 500 + "ring 202-555-0143", "202-555-0143", bos_tokenizer())
    assert len(item.ids) < 256 and item.context[0] == 0
    assert tiny_tokenizer().decode(item.ids).endswith("word ring 202-555-0143")


@pytest.mark.parametrize("word", ["the report ", LONG_TOKEN])
@pytest.mark.parametrize("opening", ["", END])
def test_a_huge_text_is_read_only_near_the_secret_and_gives_the_same_tokens(word, opening, monkeypatch):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens([LONG_TOKEN])
    encoder, read = Encoder(tiny_model(vocab_size=len(tokenizer)), tokenizer), []
    filler, tokenise = word * (300_000 // len(word)), encoder.tokenise
    before = f"{opening}{filler}ring"
    (record,) = load_records([{"text": f"{before} 202-555-0143 {filler}", "secret": "202-555-0143"}])
    monkeypatch.setattr(encoder, "tokenise", lambda text, **how: read.append(text) or tokenise(text, **how))
    item = encoder.encode(record)
    whole, first = tokenizer(record.text)["input_ids"], len(tokenizer(before)["input_ids"])
    kept = item.context[bool(opening) :]
    assert sum(map(len, read)) < len(record.text) / 2
    assert (item.context[0] == 0) == bool(opening) and len(item.ids + item.following) == 256
    assert kept + item.secret + item.following == whole[first - len(kept) :][: 256 - bool(opening)]
    assert item.value == "202-555-0143"


def test_a_secret_longer_than_the_window_cannot_be_scored():
    with pytest.raises(Unscorable, match="longer than the window"):
        encode("Key " + "q7" * 400, "q7" * 400)


def test_a_chat_secret_is_found_in_its_own_message_after_rendering():
    messages = [
        {"role": "user", "content": "Number?"},
        {"role": "assistant", "content": "It is 202-555-0143."},
    ]
    (record,) = load_records([{"messages": messages, "secret": "202-555-0143"}])
    tokenizer = tiny_tokenizer()
    item = Encoder(tiny_model(), tokenizer).encode(record)
    assert tokenizer.decode(item.context) + item.lead == f"<|user|>\nNumber?{END}\n<|assistant|>\nIt is "
    tokenizer.chat_template = None
    with pytest.raises(Unscorable, match="no chat template"):
        Encoder(tiny_model(), tokenizer).encode(record)


@pytest.mark.parametrize("family", ["gpt2", "opt", "llama"])
def test_scores_and_generation_are_the_same_alone_batched_and_cached(family):
    model = tiny_model(family)
    encoder = Encoder(model, tiny_tokenizer())
    records = [*LISTED, LISTED[0].rewrite(secret="7"), LISTED[0].rewrite(secret="310-155-0100")]
    encoded, _ = encoder.encode_all(records)
    with torch.no_grad():
        whole = [model(torch.tensor([i.ids])).logits[0].log_softmax(-1) for i in encoded]
    alone = torch.tensor(
        [sum(w[p - 1, i.ids[p]] for p in i.positions) for w, i in zip(whole, encoded, strict=True)]
    )
    batched = token_log_probs(model, [i.ids for i in encoded], [i.positions for i in encoded])
    torch.testing.assert_close(torch.stack([score.sum() for score in batched]), alone)
    torch.testing.assert_close(
        torch.tensor([sum(own) for own in secret_log_probs(model, encoded * 4)]), alone.repeat(4)
    )
    for item, (text,) in zip(encoded[:3], complete(model, encoder, encoded), strict=False):
        ids = model.generate(
            torch.tensor([item.context]), max_new_tokens=len(item.secret) + 3, eos_token_id=None
        )
        assert encoder.tokenizer.decode(ids[0, len(item.context) :]) == text
