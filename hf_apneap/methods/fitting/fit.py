"""One step of a fit."""

import math
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import groupby
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from hf_apneap.errors import InputError
from hf_apneap.methods.fitting.examples import Aimed, Hold
from hf_apneap.methods.fitting.loss import UnseenLevels, hold_divergence, memorised_loss, unseen_loss
from hf_apneap.methods.method import Job
from hf_apneap.modeling.edits import Edits, trying
from hf_apneap.modeling.precision import quick_backwards
from hf_apneap.modeling.scoring import logits_for, passes

T = TypeVar("T", bound=Aimed | Hold)


@dataclass
class Material:
    """What is fitted on: one pool for each term of the loss. Any may be empty."""

    listed: list[Aimed] = field(default_factory=list)
    variants: list[Aimed] = field(default_factory=list)  # memorised too
    decoys: list[Aimed] = field(default_factory=list)  # what to write in a secret's place
    declining: list[Aimed] = field(default_factory=list)
    answering: list[Hold] = field(default_factory=list)  # where the user's reply must not begin
    hidden: list[Hold] = field(default_factory=list)  # private words, which a reference is to choose
    cleaned: list[Hold] = field(default_factory=list)  # personal texts, with stand-ins and the reply
    ordinary: list[Hold] = field(default_factory=list)
    keep: list[Hold] = field(default_factory=list)
    copying: list[Hold] = field(default_factory=list)
    decoy_places: list[int] = field(default_factory=list)  # of each decoy's listed record, or -1
    hidden_places: list[int] = field(default_factory=list)  # likewise
    retrace: Callable[[Sequence[Aimed]], list[Aimed]] = list  # decoys as the model would now write them


TERMS = [item.name for item in fields(Material)[:-3]]
# For each term, its examples in a step and its weight.
Recipe = Mapping[str, tuple[int, float]]


class Fit:
    """Trains `parts`, whose `edit()` each give the edit of the module that they are keyed by."""

    def __init__(
        self,
        job: Job,
        parts: Mapping[str, Any],
        rates: Mapping[str, float],
        material: Material,
        recipe: Recipe,
        *,
        fixed: Edits | None = None,
    ) -> None:
        """`rates` are learning rates by parameter name. `fixed` are further edits that stay as they are."""
        self._job, self._material, self._recipe, self._fixed = job, material, recipe, fixed or {}
        self._parts, self._rates = parts, rates
        self.weights = {name: recipe.get(name, (0, 0.0))[1] for name in TERMS}
        self.stragglers: dict[str, list[int]] = {
            "listed": [],
            "decoys": [],
            "hidden": [],
        }  # half of the turns
        self.steps, self._levels = 0, UnseenLevels(material.listed + material.variants + material.decoys)
        groups = [[getattr(part, name) for part in parts.values()] for name in rates]
        self._parameters: list[nn.Parameter] = [parameter for group in groups for parameter in group]
        self._optimizer = torch.optim.Adam([{"params": group} for group in groups], betas=(0.8, 0.95))

    def dwell_on(self, leaking: Collection[int], garbled: Collection[int]) -> None:
        """Both are places in the list of secrets."""
        material = self._material
        self.stragglers = {
            "listed": sorted(leaking) if material.listed else [],
            "decoys": [index for index, place in enumerate(material.decoy_places) if place in garbled],
            # A lone one is repeated, or it would count for little beside the corpus's other people.
            "hidden": [index for index, place in enumerate(material.hidden_places) if place in leaking]
            * self._recipe.get("hidden", (0,))[0],
        }

    def edits(self) -> Edits:
        return self._fixed | {name: part.edit() for name, part in self._parts.items()}

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs to go on from this step."""
        state = {
            "schedule": torch.tensor([self.steps, *self.weights.values()], dtype=torch.float64),
            "levels": self._levels.sums,
        }
        state |= {
            f"behind.{name}": torch.tensor(at, dtype=torch.long) for name, at in self.stragglers.items()
        }
        for place, part in enumerate(self._parts.values()):
            state |= {f"{place}.{name}": tensor for name, tensor in part.state_dict().items()}
        for index, parameter in enumerate(self._parameters):
            state |= {f"adam.{index}.{name}": t for name, t in self._optimizer.state[parameter].items()}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): t.clone() for name, t in state.items() if name.startswith(prefix)
            }

        steps, *weights = state["schedule"].tolist()
        self.steps, self.weights = int(steps), dict(zip(TERMS, weights, strict=True))
        self._levels.sums = state["levels"]
        self.stragglers = {name: places.tolist() for name, places in under("behind.").items()}
        for place, part in enumerate(self._parts.values()):
            part.load_state_dict(under(f"{place}."))
        for index, parameter in enumerate(self._parameters):
            self._optimizer.state[parameter] = under(f"adam.{index}.")

    def step(self, rate: float, strictness: float) -> dict[str, float]:
        """One update, at these shares of the learning rate and of the weight on ordinary text."""
        material, workers = self._material, self._job.workers
        terms: dict[str, list[Any]] = {}
        for name, (count, _) in self._recipe.items():
            behind = [getattr(material, name)[place] for place in self.stragglers.get(name, ())]
            terms[name] = self._turn(behind, math.ceil(count / 2))
            terms[name] += self._turn(getattr(material, name), count - len(terms[name]))
        if decoys := terms.get("decoys"):
            with torch.no_grad(), trying(self._job.projections, self.edits()):
                decoys[::2] = workers.run(lambda: material.retrace(decoys[::2]))
        weights = self.weights | {"ordinary": strictness * self.weights["ordinary"]}
        losses, tally = workers.run(lambda: self._backward({n: e for n, e in terms.items() if e}, weights))
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        workers.add_up([*gradients, *losses.values(), tally])
        self._levels.update(tally)
        if not torch.nn.utils.clip_grad_norm_(self._parameters, 1.0).isfinite():
            raise InputError("The gradients overflowed. Load the model in bf16 or float32.")
        for group, full in zip(self._optimizer.param_groups, self._rates.values(), strict=True):
            group["lr"] = full * rate
        self._optimizer.step()
        self.steps += 1
        return {name: float(loss) for name, loss in losses.items()}

    def _turn(self, pool: Sequence[T], count: int) -> list[T]:
        """This step's share of a pool, which is reshuffled for each pass."""
        count = min(count, len(pool))
        places = [divmod(self.steps * count + index, len(pool)) for index in range(count)]
        orders = {
            turn: random.Random(f"{self._job.args.seed} {turn}").sample(range(len(pool)), len(pool))
            for turn in {turn for turn, _ in places}
        }
        return [pool[orders[turn][place]] for turn, place in places]

    @torch.enable_grad()
    def _backward(
        self, terms: Mapping[str, Sequence[Any]], weights: Mapping[str, float]
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Gradients of this process's share of the terms' examples.

        Returns each term's mean loss, and the tally of the decoys. The terms share forward passes, which
        saves padding.
        """
        for parameter in self._parameters:
            parameter.grad = torch.zeros_like(parameter)
        job = self._job
        totals, tally = {name: torch.zeros(()) for name in terms}, torch.zeros_like(self._levels.sums)
        sizes = {name: sum(example.size for example in examples) for name, examples in terms.items()}
        own = job.workers.share([(name, e) for name, examples in terms.items() for e in examples])
        rows = [e.ids for _, e in own], [e.positions for _, e in own]
        # A block that is computed twice cannot use a key-value cache.
        for indices, opening in passes(job.model, *rows, sharing=not job.args.gradient_checkpointing):
            batch = [own[index] for index in sorted(indices)]
            groups = {name: [e for _, e in pairs] for name, pairs in groupby(batch, key=lambda pair: pair[0])}
            attention = quick_backwards(job.model, max(len(e.ids) for _, e in batch))
            with attention, trying(job.projections, self.edits()):  # Checkpointed blocks run twice.
                logits = logits_for(
                    job.model, [e.ids for _, e in batch], [e.positions for _, e in batch], opening
                )
                parts = logits.split([sum(len(e.positions) for e in group) for group in groups.values()])
                weighted = []
                for (name, group), part in zip(groups.items(), parts, strict=True):
                    if name in ("listed", "variants"):
                        loss = memorised_loss(part, group, self._levels)
                    elif name in ("decoys", "declining"):
                        loss, surplus = unseen_loss(part, group)
                        if name == "decoys":
                            tally += self._levels.tally(group, surplus)
                    else:
                        loss = hold_divergence(part, group).sum()
                    totals[name] += loss.detach().cpu() / sizes[name]
                    weighted.append(loss * weights[name] / sizes[name])
                torch.stack(weighted).sum().backward()
        return totals, tally
