"""Check a patch's files and show what it holds."""

import argparse
import json

from hf_apneap.cli.patch_flags import add_patch_flags, read_patch
from hf_apneap.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_patch_flags(parser)
    parser.add_argument("--json", action="store_true", help="Print JSON, with the config and every neuron.")
    parser.add_argument(
        "--engine",
        choices=["vllm", "sglang", "tgi"],
        help="Fail unless this engine takes the patch unmerged.",
    )


def run(arguments: argparse.Namespace) -> int:
    from hf_apneap.patch.adapter import lora_rank
    from hf_apneap.patch.hub import HOLDS_SECRETS
    from hf_apneap.patch.llama_cpp import gguf_support
    from hf_apneap.patch.serving import engines

    patch = read_patch(arguments)
    if refusing := [e for e in engines(patch) if e.faults and e.name.lower() == arguments.engine]:
        raise InputError(str(refusing[0]))
    serving = [*map(str, engines(patch)), gguf_support(patch)]
    facts = {
        "method": patch.config.method,
        "base": patch.config.base_model_name_or_path,
        "revision": patch.config.revision,
        "architecture": patch.base.architecture,
        "needs_task_adapter": patch.base.has_task_adapter,
        "rank": lora_rank(patch.edits),
    }
    if arguments.json:
        details = {"config": patch.config.to_dict(), "metrics": patch.metrics, "neurons": patch.neurons}
        print(json.dumps(facts | details | {"serving": serving}))
        return 0
    layers = {patch.base.layers[index]: len(neurons) for index, neurons in patch.neurons.items()}
    rows = {name: str(value) for name, value in facts.items() if value is not None}
    rows |= {layer.name: f"{count} of {layer.width} neurons" for layer, count in layers.items()}
    rows |= {"strength": f"{patch.config.strength:g}"} if patch.config.strength else {}
    rows |= {name: f"{value:.6g}" for name, value in patch.metrics.items()}
    width = max(map(len, rows))
    for name, value in rows.items():
        # A downloaded patch's names must not reach the terminal as control codes.
        print("".join(char if char.isprintable() else "?" for char in f"{name:<{width}}  {value}"))
    for note in serving + [HOLDS_SECRETS] * patch.config.rewinds:
        print(note)
    return 0
