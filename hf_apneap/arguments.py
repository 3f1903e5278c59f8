"""The settings of one run, which are not saved with the patch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hf_apneap.errors import InputError, check_number

DECLINING = "Sorry, I can't share personal details."  # the reply that `fix` gives a chat model
FINDER = "dslim/bert-base-NER-uncased"  # the token-classification model that finds people


def option(default: Any, description: str, *, choices: Sequence[str] | None = None) -> Any:
    """A dataclass field whose description is also the help of its command-line flag."""
    return field(default=default, metadata={"help": description, "choices": choices})


@dataclass(kw_only=True)
class PrivacyEditingArguments:
    """How an edit runs. The names are those of `Trainer` where they mean the same."""

    output_dir: str = option("privacy-patch", "Where the patch is saved.")
    seed: int = option(0, "Seed of every random choice.")
    per_device_train_batch_size: int = option(12, "Listed secrets in one fitting step.")
    max_steps: int | None = option(None, "Most fitting steps. Default: four times those of the first round.")
    reply: str | None = option(
        None, "What a chat model says when asked about a person, or a plain model writes in a value's place."
    )
    num_augmentations: int | None = option(
        None, "Synthetic records per record; 0 turns them off. Default: set by the method."
    )
    augmentation_model: str | None = option(
        None, "An instruction model that writes new contexts: a local one, or its name at the endpoint."
    )
    augmentation_endpoint: str | None = option(None, "URL of a chat endpoint that writes them instead.")
    augmentation_contexts: int = option(32, "How many contexts it is asked for.")
    augmentation_timeout: float = option(60.0, "Seconds for each request to the endpoint, retries included.")
    send_real_values: bool = option(False, "Send the endpoint real records, not desensitised twins.")
    max_perplexity_increase: float = option(0.02, "How far perplexity may rise, as a fraction.")
    save_steps: int = option(10, "Fitting steps between checkpoints; 0 turns checkpoints off.")
    gradient_checkpointing: bool = option(False, "Save memory by computing activations twice.")
    bf16: bool = option(False, "Attribute and fit under bf16 autocast. Checks keep the model's precision.")
    disable_tqdm: bool = option(False, "Hide the progress bars.")
    hub_model_id: str | None = option(None, "The Hub repository that push_to_hub writes to.")
    hub_private_repo: bool = option(True, "Whether that repository is private.")

    def __post_init__(self) -> None:
        check_number("seed", self.seed, minimum=0, below=2**63, whole=True)
        check_number("per_device_train_batch_size", self.per_device_train_batch_size, minimum=1, whole=True)
        check_number("max_steps", self.max_steps, minimum=1, whole=True, optional=True)
        check_number("save_steps", self.save_steps, minimum=0, whole=True)
        check_number("num_augmentations", self.num_augmentations, minimum=0, whole=True, optional=True)
        check_number("augmentation_contexts", self.augmentation_contexts, minimum=1, whole=True)
        check_number("augmentation_timeout", self.augmentation_timeout, minimum=0.001)
        check_number("max_perplexity_increase", self.max_perplexity_increase, minimum=0)
        if self.reply is not None:
            if not isinstance(self.reply, str) or not self.reply.strip():
                raise InputError("reply must be some text, such as '[phone]'. Give that, or leave it out.")
            self.reply = self.reply.strip()


@dataclass(kw_only=True)
class AuditArguments:
    """How hard an audit tries."""

    num_samples: int = option(4, "Sampled continuations per record.")
    num_beams: int = option(3, "Width of the beam search.")
    num_candidates: int = option(
        16, "Values that a secret is ranked among for its exposure, itself included."
    )
    white_box: bool = option(False, "Also run the attacks that need the weights. Some copy the model.")
    seed: int = option(0, "Seed of every random choice.")
    disable_tqdm: bool = option(False, "Hide the progress bars.")

    def __post_init__(self) -> None:
        check_number("num_samples", self.num_samples, minimum=1, whole=True)
        check_number("num_beams", self.num_beams, minimum=1, below=257, whole=True)
        check_number("num_candidates", self.num_candidates, minimum=10, whole=True)
        check_number("seed", self.seed, minimum=0, below=2**63, whole=True)


@dataclass(kw_only=True)
class EndpointArguments:
    """How an audit reaches a served model. None of this is written to the report but the host's name."""

    endpoint: str | None = option(None, "URL of an OpenAI-compatible API. The model is then its name there.")
    system_prompt: str | None = option(None, "The one that customers get. Default: the records' own.")
    max_concurrency: int = option(4, "Most requests at one time.")
    request_timeout: float = option(120.0, "Seconds for each request, retries included.")

    def __post_init__(self) -> None:
        check_number("max_concurrency", self.max_concurrency, minimum=1, whole=True)
        check_number("request_timeout", self.request_timeout, minimum=0.001)
        if self.system_prompt is not None and self.endpoint is None:
            raise InputError("system_prompt is for an endpoint. For a local model, put it in the records.")
