"""A tiny tagger that knows a list of names, with a tiny encoder and a model to which nobody is famous."""

from pathlib import Path

import torch
import transformers

NAMES = "Orla Finch Teo Varn Helen Marsh".split()


def save_tagger(folder, names=NAMES, places=("Leeds",)):
    """Like the default finder, it ignores case. Its window is 32 tokens."""
    known = {word.lower(): 1 for word in names} | {word.lower(): 2 for word in places}
    labels = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"], 0) | known
    config = transformers.BertConfig(
        vocab_size=len(labels),
        hidden_size=4,
        num_hidden_layers=0,
        num_attention_heads=1,
        max_position_embeddings=32,
        id2label=dict(enumerate(["O", "I-PER", "I-LOC", "I-ORG"])),
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():  # Each word's embedding is its label.
        tagger = transformers.BertForTokenClassification(config)
        tagger.bert.embeddings.word_embeddings.weight.copy_(10 * torch.eye(4)[list(labels.values())])
        tagger.classifier.weight.copy_(10 * torch.eye(4))
    tagger.save_pretrained(folder)
    transformers.BertTokenizer({word: at for at, word in enumerate(labels)}).save_pretrained(folder)
    _save_encoder(Path(folder, "sentences"))
    config = transformers.GPT2Config(
        vocab_size=len(labels), n_embd=4, n_layer=0, n_head=1, bos_token_id=0, eos_token_id=0
    )
    with torch.random.fork_rng(devices=[]):
        transformers.GPT2LMHeadModel(config).save_pretrained(Path(folder, "fame"))
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(Path(folder, "fame"))
    return folder


def _save_encoder(folder):
    """It sees one word, so a sentence is personal if it has that word, as a shipped example does."""
    vocabulary = {
        word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "relapsed"])
    }
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), hidden_size=4, num_hidden_layers=0, num_attention_heads=1
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        encoder = transformers.BertModel(config)
        for name in ("word_embeddings", "position_embeddings", "token_type_embeddings"):
            getattr(encoder.embeddings, name).weight.zero_()
        encoder.embeddings.word_embeddings.weight[-1, 0] = 1
    encoder.save_pretrained(folder)
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
