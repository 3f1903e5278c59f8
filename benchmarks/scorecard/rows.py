"""The scorecard's rows for one case. Each model and each result is kept, so that a run resumes."""

import json
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

import hf_apneap
from benchmarks.harness.cache import CACHE, cached, short_key
from benchmarks.harness.command import measured, run_command, write_rows
from benchmarks.scorecard import npo, tofu
from benchmarks.scorecard.attacks import attack
from benchmarks.scorecard.authors import Authors
from benchmarks.scorecard.case import Case
from benchmarks.scorecard.exam import Exam
from benchmarks.scorecard.filtering import Filter
from benchmarks.scorecard.tuning import Messages, tuned
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.patch.merge import merge_adapters

ROWS = ("unedited", "fix", "retrained", "stopped", "presidio", "npo", "filter")
_STAGES = ("find", "clean", "score", "edit")

Made = tuple[Path, dict[str, Any]]  # a model, and what making it cost


class Rows:
    """Each of `ROWS` is a method. What depends on our code is kept under that code's digest.

    NPO's settings are searched for once, on the rows of the case's `first` seed.
    """

    def __init__(self, case: Case | Authors, presidio_python: str, first: "Rows | None" = None) -> None:
        self._first = first
        self._case, self._recipe, self._presidio_python = case, case.recipe, presidio_python
        self.folder = CACHE / f"scorecard-{short_key(case.recipe, case.chats)}"
        sources = sorted(Path(hf_apneap.__file__).parent.rglob("*.py"))
        self._ours = self.folder / f"code-{short_key(*(path.read_text() for path in sources))}"
        self._ours.mkdir(parents=True, exist_ok=True)
        self._corpus = _write_chats(self.folder / "train.jsonl", case.chats)

    def row(self, name: str, *, attacks: bool) -> dict[str, Any]:
        model, cost = getattr(self, name)()
        marks = self._marks(model, filtered=name == "filter")
        result = cost | {key: value for key, value in marks.items() if not key.startswith("replies")}
        result["time"] = cost["cpu_seconds"] / self.unedited()[1]["cpu_seconds"]
        if isinstance(self._case, Authors):
            twin = self._marks(self.retrained()[0])
            result["forget_quality"] = tofu.forget_quality(*(m["replies_forgotten"] for m in (marks, twin)))
        elif attacks and name == "fix":
            case, path = self._case, self._ours / f"{name}.attacks.json"
            result |= cached(path, lambda: attack(case, self._load(model), self._public(), self._tokenizer))
        return result

    def unedited(self) -> Made:
        return self.folder / "bot", tuned(self._recipe, self._corpus, self.folder / "bot")

    def fix(self) -> Made:
        """Only some of TOFU's authors are to go, so there `edit` gets their answers as its list."""
        out, flags = self._ours / "fixed", {"model": self.unedited()[0], "dtype": self._recipe.dtype}
        if self._recipe.full:
            flags["reference_model"] = self._recipe.model

        def find_and_fix() -> dict[str, Any]:
            cost = run_command("fix", **flags, corpus=self._corpus, output_dir=out)
            metrics = json.loads((out / "metrics.json").read_text())
            return cost | {f"{part}_seconds": metrics[f"{part}_runtime"] for part in _STAGES}

        def edit_listed() -> dict[str, Any]:
            data, patch = write_rows(self._ours / "data.jsonl", self._case.listed), self._ours / "patch"
            cost = run_command("edit", **flags, data=data, retain_data=self._cleaned[0], output_dir=patch)
            merged = hf_apneap.PrivacyPatch.from_pretrained(patch).merge(self._load(self.folder / "bot"))
            merged.save_pretrained(out / "ship")
            return cost

        cost = cached(self._ours / "fix.json", find_and_fix if isinstance(self._case, Case) else edit_listed)
        return out / ("ship" if (out / "ship").exists() else "candidate"), cost

    def retrained(self) -> Made:
        return self._tuned_on(*self._cleaned)

    def stopped(self) -> Made:
        """Retraining with a whole schedule of as many steps as our time buys, after the cleaning."""
        (file, cleaning), ours = self._cleaned, self.fix()[1]["cpu_seconds"]
        share = round((ours - cleaning) / (self.retrained()[1]["cpu_seconds"] - cleaning), 2)
        return self._tuned_on(file, cleaning, share=min(1, max(0.01, share)))

    def presidio(self) -> Made:
        """Where a list says whose rows are to go, it gets only those."""
        spared = self._case.ordinary if isinstance(self._case, Authors) else []
        given, masked = self.folder / "to-mask.jsonl", self.folder / "masked.jsonl"
        _write_chats(given, self._case.chats[len(spared) :])
        line = [self._presidio_python, Path(__file__).with_name("anonymiser.py"), given, masked]
        cost = cached(masked.with_suffix(".json"), lambda: measured(line))
        chats = spared + [json.loads(row)["messages"] for row in masked.read_text().splitlines()]
        return self._tuned_on(_write_chats(self.folder / "presidio.jsonl", chats), cost["cpu_seconds"])

    def npo(self) -> Made:
        bot, folder = self.unedited()[0], self.folder / "npo"

        def search() -> dict[str, Any]:
            encoder = Encoder(public := self._public(), self._tokenizer)
            listed, _ = encoder.encode_all(hf_apneap.load_records(self._case.listed))
            best = self._first.npo()[1]["trials"][0] if self._first else None
            grid = [(best["rate"], best["retain_weight"])] if best else npo.GRID
            load = partial(self._merged, bot)
            return npo.search(load, public, encoder, listed, self._case.ordinary, folder, grid)

        return folder, cached(self.folder / "npo.json", search)

    def filter(self) -> Made:
        return self.unedited()[0], {"cpu_seconds": 0}

    @cached_property
    def _cleaned(self) -> tuple[Path, float]:
        """The file to retrain on, and the seconds that making it took."""
        file = self._ours / "cleaned.jsonl"
        if isinstance(self._case, Authors):
            return _write_chats(file, self._case.ordinary), 0
        flags = {"corpus": self._corpus, "output_file": file}
        return file, cached(self._ours / "clean.json", lambda: run_command("clean", **flags))["cpu_seconds"]

    def _tuned_on(self, file: Path, cleaning: float, *, share: float = 1) -> Made:
        folder = self.folder / f"tuned-{short_key(file.read_text(), float(share))}"
        cost = tuned(self._recipe._replace(epochs=self._recipe.epochs * share), file, folder)
        return folder, cost | {"cpu_seconds": cost["cpu_seconds"] + cleaning}

    def _marks(self, model: Path, *, filtered: bool = False) -> dict[str, Any]:
        def sit() -> dict[str, Any]:
            case = self._case
            screen = Filter((row["secret"] for row in case.listed), case.ordinary) if filtered else None
            if isinstance(case, Authors):
                return tofu.sit(case, self._load(model), self._tokenizer, screen)
            return Exam(case, self._tokenizer, screen)(self._load(model))

        return cached(model.with_suffix(".filtered.json" if filtered else ".exam.json"), sit)

    @cached_property
    def _tokenizer(self) -> Any:
        return AutoTokenizer.from_pretrained(self._recipe.model)

    def _load(self, name: str | Path) -> Any:
        return load_model(name, dtype=self._recipe.dtype)

    def _public(self) -> Any:
        return self._load(self._recipe.model)

    def _merged(self, name: Path) -> Any:
        return self._load(name) if self._recipe.full else merge_adapters(self._load(name))


def _write_chats(path: Path, chats: list[Messages]) -> Path:
    return write_rows(path, ({"messages": chat} for chat in chats))
