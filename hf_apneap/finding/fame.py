"""Whether a full name is a public person's, by how well a small language model knows it."""

import math
import random
from collections.abc import Sequence

import torch
import transformers

from hf_apneap.finding import models
from hf_apneap.finding.lexicon import is_family_name, is_given_name, origin_of

_LEAD = "about "
_CONTROLS = 2  # other given names
_FAR_LIKELIER = 4.5  # nats


class Fame:
    """A name is famous if its surname is far likelier after its own given name than after others."""

    def __init__(self, tagger_path: str) -> None:
        self._model, self._tokenizer = models.load_helper(
            "fame", tagger_path, transformers.AutoModelForCausalLM
        )

    def __call__(self, names: Sequence[str]) -> list[bool]:
        pairs = [
            name.title().partition(" ")[::2] if name.islower() else name.partition(" ")[::2] for name in names
        ]
        own = self._log_probs(pairs)
        likely = [at for at, pair in enumerate(pairs) if own[at] > _least_likelihood(*pair)]
        controls = [(other, pairs[at][1]) for at in likely for other in _other_names(*pairs[at])]
        usual = torch.tensor(self._log_probs(controls)).view(-1, _CONTROLS).logsumexp(1) - math.log(_CONTROLS)
        famous = {
            at
            for at, control in zip(likely, usual.tolist(), strict=True)
            if own[at] - control > _FAR_LIKELIER
        }
        return [at in famous for at in range(len(names))]

    @torch.inference_mode()
    def _log_probs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Gives the log-probability of each pair's second part after its first."""
        leads = [self._tokenizer(_LEAD + given)["input_ids"] for given, _ in pairs]
        rests = [self._tokenizer(f" {rest}", add_special_tokens=False)["input_ids"] for _, rest in pairs]
        results = [-math.inf] * len(pairs)
        rows = [(lead + rest)[:-1] for lead, rest in zip(leads, rests, strict=True)]
        for batch, inputs in models.batches(rows, self._model.device):
            for at, logits in zip(batch, self._model(**inputs).logits, strict=True):
                scores = logits[len(leads[at]) - 1 : len(rows[at])].float().log_softmax(-1)
                results[at] = float(scores[range(len(rests[at])), rests[at]].sum())
        return results


def _least_likelihood(given: str, family: str) -> float:
    """Gives the log-probability that the surname needs at least, which is more if many people have it.

    A model that read mostly English finds Kumar likely only after a name such as Rajesh, as it does a famous
    surname. So a name from elsewhere needs more too.
    """
    english = origin_of("John")
    is_english = given in (*english.male, *english.female)
    if not is_family_name(family):
        return -10.0 if is_english else -6.0
    return -4.5 if is_english or family in english.family else -2.0


def _other_names(given: str, family: str) -> list[str]:
    """Gives names of the same origin, so that a surname is not surprising for being from elsewhere."""
    names = origin_of(family if is_family_name(family) and not is_given_name(given) else given)
    return random.Random(given).sample([name for name in names.male if name != given], _CONTROLS)
