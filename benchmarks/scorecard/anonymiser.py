"""A chat file after Presidio's analyser and anonymiser, with their defaults: `anonymiser.py FILE OUTPUT`.

It imports nothing of ours, so that it runs in an environment that has only Presidio and `en_core_web_lg`.
"""

import json
import os
import sys
from pathlib import Path


def main(file: str, output: str) -> None:
    os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""  # or its email recogniser downloads that list
    from presidio_analyzer import AnalyzerEngine
    from presidio_anonymizer import AnonymizerEngine

    analyser, anonymiser = AnalyzerEngine(), AnonymizerEngine()
    rows = [json.loads(line) for line in Path(file).read_text().splitlines()]
    for turn in (turn for row in rows for turn in row["messages"]):
        turn["content"] = anonymiser.anonymize(turn["content"], analyser.analyze(turn["content"], "en")).text
    Path(output).write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
