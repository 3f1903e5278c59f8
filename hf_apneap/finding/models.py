"""Loading the small models that finding relies on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from hf_apneap.errors import InputError
from hf_apneap.runtime.hub_errors import explaining_hub_errors
from hf_apneap.runtime.workers import Workers, cpu_has_bf16

# The models that help the tagger, by the folder inside the tagger's that takes their place if it exists.
HELPERS = {"sentences": "sentence-transformers/paraphrase-MiniLM-L6-v2", "fame": "HuggingFaceTB/SmolLM2-135M"}
_BATCH = 1024  # tokens
_OFFLINE = (
    "Download a token-classification model where you can, and give its folder as ner_model (--ner_model). "
    "Put in it a copy of {sentences} in a folder named sentences, and one of {fame} in a folder named fame."
).format(**HELPERS)


def load(name: str, auto_class: Any) -> tuple[Any, Any]:
    """Gives the model, on this process's device, and its tokenizer."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # or it reports the unused weights that most taggers have
    device = Workers().device
    dtype = torch.bfloat16 if device.type == "cpu" and cpu_has_bf16() else torch.float32
    try:
        with explaining_hub_errors(name, "model"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model, loaded = auto_class.from_pretrained(
                name, dtype=dtype, trust_remote_code=False, output_loading_info=True
            )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"People cannot be found, since {name} did not load: {reason}. {_OFFLINE}"
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    if any(not key.startswith("pooler.") for key in loaded["missing_keys"]):
        raise InputError(f"People cannot be found, since {name} lacks weights for its job. {_OFFLINE}")
    return model.to(device), tokenizer


def load_helper(folder: str, tagger_path: str, auto_class: Any) -> tuple[Any, Any]:
    own = Path(tagger_path, folder)
    return load(str(own) if own.is_dir() else HELPERS[folder], auto_class)


def batches(rows: Sequence[list[int]], device: torch.device) -> Iterator[tuple[list[int], dict[str, Any]]]:
    """Gives the rows' indices and a model's inputs, with rows of like length together."""
    waiting = sorted((at for at, row in enumerate(rows) if row), key=lambda at: len(rows[at]))
    while waiting:
        count = max(1, _BATCH // len(rows[waiting[-1]]))
        batch, waiting[-count:] = waiting[-count:], []
        padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(rows[at]) for at in batch], True, -1).to(
            device
        )
        yield batch, {"input_ids": padded.clamp(min=0), "attention_mask": (padded >= 0).long()}
