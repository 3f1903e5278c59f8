"""The manual's commands run, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from hf_apneap import load_records
from hf_apneap.cli import main
from tests.test_writes import inputs  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A server is audited in test_served.py, and the demo runs on a tiny model in test_writes.py.
COMMANDS = {
    line: page.stem
    for page in PAGES
    for line in re.findall(r"^hf-apneap (.+)", page.read_text(), re.MULTILINE)
    if "--endpoint" not in line and not line.startswith("demo")
}


@pytest.mark.parametrize(
    "line", COMMANDS, ids=[f"{page}-{line.split()[0]}" for line, page in COMMANDS.items()]
)
def test_a_command_of_the_manual_runs(line, inputs, tmp_path, monkeypatch, hub):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    shutil.copytree(inputs / "task", "bot", copy_function=shutil.copyfile)
    if "--patch" in line:
        Path("patch").symlink_to(inputs / "patch")
    if "--data" in line:
        records = load_records(inputs / "leaks.txt")
        Path("leaks.jsonl").write_text(
            "".join(json.dumps({"text": r.text, "secret": r.secret}) + "\n" for r in records)
        )
    if "keep.txt" in line:
        Path("fixed/lists").mkdir(parents=True)
        Path("fixed/lists/keep.txt").write_text("800-555-0199\n")
    for name in ("train.jsonl", "export.jsonl"):
        shutil.copyfile(inputs / "corpus.jsonl", name)
    Path("requests.csv").write_text("ticket,name\nR-007,Mira Quill\n")
    words = shlex.split(line, comments=True)
    assert main(words + ["--max_steps", "1"] if words[0] in ("fix", "edit") else words) in (0, 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / (file or page.name)).exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                anchor
            )
