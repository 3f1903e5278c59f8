"""One step of fitting a gated edit."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.errors import InputError
from hf_apneap.methods.gated.examples import Forget, Hold
from hf_apneap.methods.gated.gates import Gates, second_moments
from hf_apneap.methods.gated.loss import UnseenLevels, hold_divergence, memorised_loss, unseen_loss
from hf_apneap.modeling.activations import each_activations, steering_units
from hf_apneap.modeling.edits import Edits, LayerEdit, trying
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.scoring import length_batches, logits_for
from hf_apneap.runtime.workers import Workers

T = TypeVar("T", bound=Forget | Hold)


@dataclass
class Recipe:
    """The constants of the fit."""

    read_rate: float = 0.02
    write_rate: float = 0.028
    ridge: float = 0.01  # of the whitening, relative to the mean eigenvalue
    margin: float = 0.15  # nats a token: synthetic values are practised on, so real unseen ones score lower
    pull: float = 2.0  # loss weights, relative to the divergence from the prior
    hinge: float = 2.0
    hold: float = 200.0
    exact: float = 1.0
    synthetic: int = 5  # examples a step
    variants: int = 2
    ordinary: int = 6
    keep: int = 4
    copying: int = 1


@dataclass
class Material:
    """What is fitted on. `variants` are memorised too, `synthetic` never were."""

    listed: list[Forget] = field(default_factory=list)
    variants: list[Forget] = field(default_factory=list)
    synthetic: list[Forget] = field(default_factory=list)
    ordinary: list[Hold] = field(default_factory=list)
    keep: list[Hold] = field(default_factory=list)
    copying: list[Hold] = field(default_factory=list)


class GatedFit:
    """Fits A and B with the model frozen, one `step` at a time."""

    def __init__(
        self,
        model: PreTrainedModel,
        projections: Sequence[Projection],
        neurons: Mapping[int, Tensor],
        material: Material,
        *,
        rank: int,
        batch_size: int,
        seed: int,
        recipe: Recipe,
        workers: Workers,
    ) -> None:
        self._model, self._projections, self._material = model, projections, material
        self._batch_size, self._seed, self._recipe, self._workers = batch_size, seed, recipe, workers
        self.hold_weight, self.exact_weight = recipe.hold, recipe.exact
        self.stragglers: list[int] = []  # places in the list, which get half of each step
        self.steps, self.levels = 0, UnseenLevels(material.listed + material.variants + material.synthetic)

        def moments(examples: Sequence[Forget | Hold]) -> dict[int, Tensor]:
            sequences, positions = [e.ids for e in examples], [e.positions for e in examples]
            return workers.run(
                lambda: second_moments(each_activations(model, projections, neurons, sequences, positions))
            )

        ordinary = moments(material.ordinary[:96] + material.keep[:32] + material.copying)
        secret = moments(material.listed[:48] + material.synthetic[:16])
        windows = [example.ids[:32] for example in material.ordinary[:4]]
        units = workers.from_main(workers.run(lambda: steering_units(model, projections, windows, seed)))
        self.gates = {
            layer: Gates(
                chosen,
                ordinary[layer],
                secret[layer],
                hidden=projections[layer].hidden,
                rank=rank,
                ridge=recipe.ridge,
                size=units[layer] / math.sqrt(len(neurons)),
            )
            for layer, chosen in neurons.items()
        }
        self._parameters = [parameter for gates in self.gates.values() for parameter in gates.parameters()]
        workers.follow_main(t for gates in self.gates.values() for t in (gates.whitening, gates.read))
        self.optimizer = torch.optim.Adam(
            [
                {"params": [gates.read for gates in self.gates.values()]},
                {"params": [gates.write for gates in self.gates.values()]},
            ],
            betas=(0.8, 0.95),
        )

    def start_from(self, edits: Mapping[int, LayerEdit]) -> None:
        for layer, edit in edits.items():
            self.gates[layer].start_from(edit)

    def edits(self) -> Edits:
        return {self._projections[layer].name: gates.edit() for layer, gates in self.gates.items()}

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs to go on from this step."""
        state = {
            "schedule": torch.tensor([self.steps, self.hold_weight, self.exact_weight], dtype=torch.float64),
            "levels": self.levels.sums,
            "stragglers": torch.tensor(self.stragglers, dtype=torch.long),
        }
        for layer, gates in self.gates.items():
            state |= {f"{layer}.{name}": tensor for name, tensor in gates.state_dict().items()}
        for index, parameter in enumerate(self._parameters):
            state |= {f"adam.{index}.{name}": t for name, t in self.optimizer.state[parameter].items()}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): t.clone() for name, t in state.items() if name.startswith(prefix)
            }

        steps, self.hold_weight, self.exact_weight = state["schedule"].tolist()
        self.steps, self.levels.sums = int(steps), state["levels"]
        self.stragglers = state["stragglers"].tolist()
        for layer, gates in self.gates.items():
            gates.load_state_dict(under(f"{layer}."))
        for index, parameter in enumerate(self._parameters):
            self.optimizer.state[parameter] = under(f"adam.{index}.")

    def step(self, rate: float, strictness: float) -> dict[str, float]:
        """One update, at these shares of the learning rate and of the weight on ordinary text."""
        recipe, material = self._recipe, self._material
        secrets = self._turn([material.listed[i] for i in self.stragglers], math.ceil(self._batch_size / 2))
        secrets += self._turn(material.listed, self._batch_size - len(secrets))
        terms: dict[str, tuple[Sequence[Any], float]] = {
            "synthetic": (self._turn(material.synthetic, recipe.synthetic), 1.0),
            "secret": (secrets + self._turn(material.variants, recipe.variants), 1.0),
            "ordinary": (self._turn(material.ordinary, recipe.ordinary), strictness * self.hold_weight),
            "keep": (self._turn(material.keep, recipe.keep), self.exact_weight),
            "copying": (self._turn(material.copying, recipe.copying), recipe.exact),
        }
        losses, tally = self._workers.run(lambda: self._backward(terms))
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        self._workers.add_up([*gradients, *losses.values(), tally])
        self.levels.update(tally)
        if not torch.nn.utils.clip_grad_norm_(self._parameters, 1.0).isfinite():
            raise InputError("The gradients overflowed. Load the model in bf16 or float32.")
        for group, full in zip(
            self.optimizer.param_groups, (recipe.read_rate, recipe.write_rate), strict=True
        ):
            group["lr"] = full * rate
        self.optimizer.step()
        self.steps += 1
        return {name: float(loss) for name, loss in losses.items()}

    def _turn(self, pool: Sequence[T], count: int) -> list[T]:
        """This step's share of a pool, which is reshuffled for each pass."""
        count = min(count, len(pool))
        places = [divmod(self.steps * count + index, len(pool)) for index in range(count)]
        orders = {
            turn: random.Random(f"{self._seed} {turn}").sample(range(len(pool)), len(pool))
            for turn in {turn for turn, _ in places}
        }
        return [pool[orders[turn][place]] for turn, place in places]

    @torch.enable_grad()
    def _backward(self, terms: Mapping[str, tuple[Sequence[Any], float]]) -> tuple[dict[str, Tensor], Tensor]:
        """Gradients of this process's share of the terms, each given as its examples and its weight.

        Returns each term's mean loss, and the tally of the synthetic values. The terms share forward
        passes, which saves padding.
        """
        for parameter in self._parameters:
            parameter.grad = torch.zeros_like(parameter)
        totals, tally = {name: torch.zeros(()) for name in terms}, torch.zeros_like(self.levels.sums)
        sizes = {name: sum(example.size for example in examples) for name, (examples, _) in terms.items()}
        own = self._workers.share([(name, e) for name, (examples, _) in terms.items() for e in examples])
        for indices in length_batches([example.positions[-1] for _, example in own]):
            batch = [own[index] for index in sorted(indices)]
            groups = {name: [e for _, e in pairs] for name, pairs in groupby(batch, key=lambda pair: pair[0])}
            with trying(self._projections, self.edits()):  # checkpointed blocks need it on the way back too
                logits = logits_for(self._model, [e.ids for _, e in batch], [e.positions for _, e in batch])
                parts = logits.split([sum(len(e.positions) for e in group) for group in groups.values()])
                weighted = []
                for (name, group), part in zip(groups.items(), parts, strict=True):
                    if name == "synthetic":
                        loss, surplus = unseen_loss(part, group)
                        tally += self.levels.tally(group, surplus)
                    elif name == "secret":
                        loss = memorised_loss(
                            part,
                            group,
                            self.levels,
                            pull=self._recipe.pull,
                            margin=self._recipe.margin,
                            hinge=self._recipe.hinge,
                        )
                    else:
                        loss = hold_divergence(part, group).sum()
                    totals[name] += loss.detach().cpu() / sizes[name]
                    weighted.append(loss * terms[name][1] / sizes[name])
                torch.stack(weighted).sum().backward()
        return totals, tally
