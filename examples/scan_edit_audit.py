"""Scan a corpus for what a model memorised, patch it, and audit the patch.

python examples/scan_edit_audit.py --model your/model --corpus train.jsonl
"""

import argparse
import sys
from pathlib import Path

from hf_apneap import PrivacyEditingArguments, PrivacyEditor, audit, scan


def main() -> int:
    parser = argparse.ArgumentParser(description="Scan a corpus, patch the model, and audit the patch.")
    parser.add_argument("--model", required=True, help="A Hub id or a folder.")
    parser.add_argument("--corpus", required=True, help="What the model was trained on.")
    parser.add_argument("--output_dir", type=Path, default=Path("scan-edit-audit"))
    parser.add_argument("--max_steps", type=int)
    parser.add_argument("--max_perplexity_increase", type=float, default=0.02)
    options = parser.parse_args()
    model, folder = options.model, options.output_dir

    memorised = scan(model, options.corpus)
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
