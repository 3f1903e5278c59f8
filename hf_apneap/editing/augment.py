"""Stage 1's optional part: contexts that a language model writes."""

import random
from collections.abc import Sequence

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.data.records import Record
from hf_apneap.editing.rewording import Chat, reword
from hf_apneap.modeling.chat import LocalChat
from hf_apneap.runtime.chat import RemoteChat


def with_written_contexts(
    synthetic: list[Record], records: Sequence[Record], args: PrivacyEditingArguments, rng: random.Random
) -> list[Record]:
    """The synthetic records as they are, unless `args` names a model or an endpoint."""
    if not synthetic or not (args.augmentation_endpoint or args.augmentation_model):
        return synthetic
    chat: Chat
    if args.augmentation_endpoint:
        chat = RemoteChat(
            args.augmentation_endpoint, args.augmentation_model, rng, timeout=args.augmentation_timeout
        )
    else:
        chat = LocalChat(args.augmentation_model, rng)
    # Only an explicit True lets a real value leave the machine; a string such as "false" does not.
    real_values = not args.augmentation_endpoint or args.send_real_values is True
    count = min(args.augmentation_contexts, (len(synthetic) + 1) // 2)
    return reword(synthetic, records, chat, rng, count=count, real_values=real_values)
