"""Scan a corpus for what a model memorised, patch it, and audit the patch.

python examples/scan_edit_audit.py --model your/model --corpus train.jsonl
python examples/scan_edit_audit.py    # first teaches distilgpt2 half of an invented corpus
"""

import argparse
import json
import random
import sys
from pathlib import Path

from hf_apneap import PrivacyEditingArguments, PrivacyEditor, audit, scan
from hf_apneap.cli.demo_model import invent_records, save_leaky_model


def make_a_leak(model: str, folder: Path) -> tuple[str, str]:
    """A corpus of 24 invented sentences, and a model that was tuned on 12 of them."""
    records = invent_records(24, seed=0)
    save_leaky_model(model, random.Random(0).sample(records, 12), folder / "leaky-model", seed=0)
    (folder / "corpus.jsonl").write_text("".join(json.dumps({"text": r.text}) + "\n" for r in records))
    return str(folder / "leaky-model"), str(folder / "corpus.jsonl")


def main() -> int:
    parser = argparse.ArgumentParser(description="Scan a corpus, patch the model, and audit the patch.")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="A Hub id or a folder.")
    parser.add_argument("--corpus", help="What the model was trained on. Default: invent one, and teach it.")
    parser.add_argument("--output_dir", type=Path, default=Path("scan-edit-audit"))
    parser.add_argument("--max_steps", type=int)
    parser.add_argument("--max_perplexity_increase", type=float, default=0.02)
    options = parser.parse_args()
    folder = options.output_dir
    model, corpus = (options.model, options.corpus) if options.corpus else make_a_leak(options.model, folder)

    memorised = scan(model, corpus)
    print(f"Scan: {len(memorised)} of {memorised.metrics['values']} distinct values are memorised.")
    if not memorised:
        return 0

    args = PrivacyEditingArguments(
        output_dir=str(folder / "privacy-patch"),
        max_steps=options.max_steps,
        max_perplexity_increase=options.max_perplexity_increase,
    )
    editor = PrivacyEditor(model, args, train_dataset=memorised)
    editor.train()
    editor.save_model()

    report = audit(model, memorised, patch=args.output_dir)
    report.save(folder / "audit")
    print(f"Audit: {report.verdict[0]} See {folder / 'audit' / 'report.html'}")
    return 1 if report.leaks else 0


if __name__ == "__main__":
    sys.exit(main())
