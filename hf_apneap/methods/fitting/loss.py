"""What a fit minimises."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import huber_loss
from torch.nn.utils.rnn import pad_sequence

from hf_apneap.methods.fitting.examples import Aim, Aimed, Hold
from hf_apneap.modeling.picking import picked_log_probs

_MEMORY = 0.7  # of the running levels, per step
_BEHIND = 0.5  # nats
_MARGIN = 0.15  # nats a token: decoys are practised on, so real unseen values score lower
_PULL = 2.0  # relative to the divergence from the prior


def hold_divergence(logits: Tensor, examples: Sequence[Hold]) -> Tensor:
    """Weighted KL(teacher ‖ model), (positions,), over the teacher's top tokens and the rest as one."""
    tokens = torch.cat([example.tokens for example in examples])
    teacher = torch.cat([example.log_probs for example in examples]).to(logits.device)
    student = picked_log_probs(logits, tokens)
    counted, weights = (
        teacher.isfinite(),
        torch.cat([example.weights for example in examples]).to(logits.device),
    )
    teacher_rest, student_rest = (
        (1 - (top.exp() * counted).sum(1)).clamp(min=1e-5) for top in (teacher, student)
    )
    among_top = (teacher.exp() * (teacher.where(counted, 0) - student)).sum(1)
    return weights * (among_top + teacher_rest * (teacher_rest / student_rest).log())


class Comparison(NamedTuple):
    """The model against the prior q, each (positions,)."""

    divergence: Tensor  # KL(q ‖ model) among the tokens that q allows
    escape: Tensor  # −log of the model's probability for all of those tokens
    surplus: Tensor  # log p − log q of the true token
    lead: Tensor  # log p of the true token, less that of the likeliest other token that q allows
    stray: Tensor  # log p of the likeliest token that q forbids, less that of the likeliest that it allows


def compare_with_prior(logits: Tensor, examples: Sequence[Aimed]) -> Comparison:
    aims = _aims(examples)
    device = logits.device
    tokens = pad_sequence([aim.prior.tokens for aim in aims], batch_first=True).to(device)
    prior = pad_sequence([aim.prior.probabilities for aim in aims], batch_first=True).to(device)
    true = torch.tensor([[e.ids[position]] for e in examples for position in e.positions], device=device)
    tokens = tokens.where(prior > 0, tokens[:, :1])
    forbidden = logits.detach().scatter(1, tokens, -torch.inf).argmax(1, keepdim=True)
    picked = picked_log_probs(logits, torch.cat([true, forbidden, tokens], dim=1))
    own, allowed = picked[:, 0], picked[:, 2:]
    mean = (prior * (allowed - prior.clamp(min=1e-12).log())).sum(1)
    escape = -allowed.masked_fill(prior == 0, -torch.inf).logsumexp(1)
    surplus = own - torch.tensor([aim.expected for aim in aims], device=device)
    lead = own - allowed.masked_fill((prior == 0) | (tokens == true), -torch.inf).amax(1)
    return Comparison(-mean - escape, escape, surplus, lead, picked[:, 1] - allowed.amax(1))


def unseen_loss(logits: Tensor, examples: Sequence[Aimed]) -> tuple[Tensor, Tensor]:
    """Teaches the prior on invented text. Also returns its tokens' surplus.

    Where the prior is spread over a thousand tokens, one wrong token with a hundredth of the probability
    would win greedy decoding and break the value. So it must also stay behind the best right one.
    """
    found = compare_with_prior(logits, examples)
    # An optional first token may escape, and is left alone where later tokens carry most of the secret.
    optional = torch.tensor([aim.optional for aim in _aims(examples)], device=logits.device)
    long = torch.tensor([len(e.aims) > 2 for e in examples for _ in e.aims], device=logits.device)
    formed = found.escape + (found.stray + _BEHIND).relu()
    return _weighted(found.divergence * ~(optional & long) + formed * ~optional, examples), found.surplus


def memorised_loss(logits: Tensor, examples: Sequence[Aimed], levels: "UnseenLevels") -> Tensor:
    """Teaches the prior at the secrets, and pulls their tokens to the level of unseen ones.

    Where the prior is flat, a token at that level can still come first. So each token that the format leaves
    open must also fall behind a rival, and no part of the secret is left to write.
    """
    found = compare_with_prior(logits, examples)
    offsets = levels.offsets(examples, found.surplus, -found.divergence - found.escape) + _MARGIN
    pulled = huber_loss(offsets, torch.zeros_like(offsets), reduction="none")
    open_choice = torch.tensor([not aim.role[1] for aim in _aims(examples)], device=logits.device)
    ahead = (found.lead + _BEHIND).nan_to_num(posinf=0).relu() * open_choice
    return _weighted(found.divergence + _PULL * (pulled + ahead), examples)


def _aims(examples: Sequence[Aimed]) -> list[Aim]:
    return [aim for example in examples for aim in example.aims]


def _weighted(losses: Tensor, examples: Sequence[Aimed]) -> Tensor:
    return losses @ torch.tensor([e.size / len(e.aims) for e in examples for _ in e.aims]).to(losses)


class UnseenLevels:
    """How never-trained values score under the edit so far, by role. Secrets are pulled to this level.

    The pull is two-sided and bounded: a secret that is too unlikely is marked as well.
    """

    def __init__(self, examples: Sequence[Aimed]) -> None:
        roles = sorted({aim.role for aim in _aims(examples)} | {Aim.role})
        self._rows = {role: row for row, role in enumerate(roles)}
        self.sums = torch.zeros(len(roles), 2)  # of surpluses, and of their count

    def tally(self, examples: Sequence[Aimed], surplus: Tensor) -> Tensor:
        """What these positions add to `sums`."""
        pairs = torch.stack([surplus.detach().cpu(), torch.ones(len(surplus))], dim=1)
        return torch.zeros_like(self.sums).index_add(0, self._rows_of(examples), pairs)

    def update(self, tally: Tensor) -> None:
        self.sums = self.sums * _MEMORY + tally

    def offsets(self, examples: Sequence[Aimed], surplus: Tensor, fallback: Tensor) -> Tensor:
        """How far each true token stands above the level, in nats. A role not yet seen uses `fallback`."""
        totals, counts = self.sums[self._rows_of(examples)].to(surplus.device).unbind(1)
        return surplus - torch.where(counts > 0, totals / counts, fallback.detach())

    def _rows_of(self, examples: Sequence[Aimed]) -> Tensor:
        return torch.tensor([self._rows[aim.role] for aim in _aims(examples)], dtype=torch.long)
