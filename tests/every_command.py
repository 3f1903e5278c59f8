"""Clean, scan, edit and audit the model in a folder. Run by one process, and under torchrun by two."""

import os
import sys

from hf_apneap.cli import main
from hf_apneap.editing import attribute
from hf_apneap.evaluation.measures import exposure
from hf_apneap.finding import search
from hf_apneap.scanning import scoring


def run_commands(inputs, output):
    """Returns how many records this process attributed."""
    attributed, each_scores = [], attribute.each_scores
    attribute.each_scores = lambda *a: attributed.extend(a[2]) or each_scores(*a)
    scoring._VALUES_AT_ONCE, exposure._CHUNK = 3, 3  # so that a short list is shared out too
    data, model = f"{inputs}/data.jsonl", ["--model", f"{inputs}/model", "--disable_tqdm"]
    main(
        [
            "scan",
            *model,
            "--corpus",
            f"{inputs}/corpus.txt",
            "--ner_model",
            f"{inputs}/tagger",
            "--output_file",
            f"{output}/found.jsonl",
        ]
    )
    search._ROWS_AT_ONCE, cleaned = 2, ["--output_file", f"{output}/cleaned.jsonl"]
    main(["clean", "--corpus", data, "--ner_model", f"{inputs}/tagger", *cleaned])
    edit = ["--max_steps", "4", "--keep_data", f"{inputs}/keep.jsonl", "--max_perplexity_increase", "9"]
    main(["edit", *model, "--data", data, "--output_dir", f"{output}/patch", *edit])
    rewind = ["--reference_model", f"{inputs}/parent", "--max_perplexity_increase", "9", "--r", "32"]
    main(["edit", *model, "--data", data, "--output_dir", f"{output}/rewound", *rewind])
    audit = ["--nonmember_data", f"{inputs}/never.jsonl", "--num_candidates", "10"]
    main(["audit", *model, "--data", data, "--output_dir", f"{output}/report", *audit])
    return len(attributed)


if __name__ == "__main__":
    rank = os.environ.get("RANK", "alone")
    print(f"process {rank} attributed {run_commands(sys.argv[1], f'{sys.argv[1]}/{rank}')}")
