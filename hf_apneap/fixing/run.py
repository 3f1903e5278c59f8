"""`fix`: the order of its stages, and what it says."""

import json
import random
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from hf_apneap.arguments import DECLINING, PrivacyEditingArguments
from hf_apneap.data.corpus import Corpus
from hf_apneap.data.document import Document
from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.data.output import Output
from hf_apneap.data.records import Record, Records
from hf_apneap.data.rows import name_rows
from hf_apneap.errors import InputError
from hf_apneap.evaluation.verdict import Verdict, skipped_rows
from hf_apneap.finding.cleaning import Cleaner, Tally, cleaned_rows
from hf_apneap.finding.forms import in_forms
from hf_apneap.finding.index import values_of
from hf_apneap.finding.keeping import KeptRecords, read_keep
from hf_apneap.finding.kinds.phone import check_region
from hf_apneap.finding.marking import Marker
from hf_apneap.finding.requests import Requests
from hf_apneap.finding.search import Search, compile_patterns
from hf_apneap.finding.twins import Twins
from hf_apneap.fixing.finding import make_lists
from hf_apneap.fixing.folder import Folder, one_run_at_a_time
from hf_apneap.fixing.inputs import Inputs
from hf_apneap.fixing.lists import Confirm, Lists, read_lists
from hf_apneap.fixing.plan import Plan, choose_plan, write_model
from hf_apneap.fixing.repair import Repair
from hf_apneap.fixing.requesting import erased_rows, list_requests, statements
from hf_apneap.fixing.testing import memorised_records
from hf_apneap.fixing.texts import Texts
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.report.wording import CAVEAT
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.quiet import silences_loaders
from hf_apneap.runtime.workers import Workers
from hf_apneap.scanning.candidates import Candidate, Collector
from hf_apneap.scanning.scanned import Scanned


@dataclass(frozen=True)
class FixOutput:
    """What `fix` returns. `summary` holds no personal data. `ship` is None unless it is safe."""

    verdict: Verdict
    summary: str = field(repr=False)
    metrics: dict[str, float] = field(default_factory=dict, repr=False)
    ship: Path | None = None

    @property
    def goal_met(self) -> bool:
        return self.verdict == Verdict.SHIP


@silences_loaders
@one_run_at_a_time
def fix(
    model: Any,
    *,
    output_dir: str | Path,
    corpus: Any = None,
    data: Any = None,
    requests: Any = None,
    keep_data: Any = None,
    eval_data: Any = None,
    reference_model: Any = None,
    reply: str | None = None,
    stop_after_scan: bool = False,
    whole_reply: bool = False,
    processing_class: Any = None,
    dtype: Any = None,
    device_map: Any = None,
    load_in_4bit: bool = False,
    region: str = "US",
    ner_model: Any = None,
    patterns: Mapping[str, str | re.Pattern[str]] | None = None,
    confirm: Confirm | None = None,
    max_steps: int | None = None,
    max_perplexity_increase: float = PrivacyEditingArguments.max_perplexity_increase,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    num_proc: int = 1,
    seed: int = 0,
    disable_tqdm: bool = False,
) -> FixOutput:
    """From a leaky model, and a corpus, known leaks (`data`) or requests, to `ship`, `patch` and `report`.

    The same call goes on where an earlier one stopped, with the lists in `output_dir/lists` as they are by
    then. A chat model declines with `reply`, or with a default; "" turns that off. `confirm` is shown what
    looks public, and returns the values to keep. docs/fix.md has the rest.
    """
    if corpus is None and data is None and requests is None:
        raise InputError(
            "There is nothing to go on. Give a corpus, known leaks (data), requests, or several."
        )
    if Workers().count > 1:
        raise InputError("fix runs in one process. For several, run scan, edit and audit.")
    folder, region = Folder(output_dir), check_region(region)
    folder.check_is_ours()
    args = PrivacyEditingArguments(
        output_dir=str(folder.patch),
        reply=reply or None,
        max_steps=max_steps,
        max_perplexity_increase=max_perplexity_increase,
        seed=seed,
        disable_tqdm=disable_tqdm,
    )
    reading: dict[str, Any] = {"columns": columns, "skip_bad": skip_bad, "encoding": encoding}
    known = Records() if data is None else load_records(data, whole_reply=whole_reply, **reading)
    keep, keep_values = read_keep(keep_data, **reading)
    if earlier := folder.earlier_fix(model):
        carried = read_lists(earlier)
        known = Records([*known, *carried.given], known.skipped)
        keep, keep_values = keep + carried.keep, keep_values + carried.keep_values
    evaluation = [] if eval_data is None else load_texts(eval_data, **reading)
    asked = None if requests is None else Requests(requests, region=region, **reading)
    search = Search(region, compile_patterns(patterns), ner_model, num_proc=num_proc, quiet=disable_tqdm)
    loading = {"dtype": dtype, "device_map": device_map, "load_in_4bit": load_in_4bit}
    leaky = Scanned(model, processing_class, loading, reference_model, to_rewind=True)
    documents = (
        None if corpus is None else Corpus(corpus, quiet=disable_tqdm, leave_out=folder.root, **reading)
    )
    if documents is not None:
        folder.check_apart_from(corpus)
        documents.check()
    inputs = Inputs(
        leaky=leaky,
        corpus=documents,
        known=known,
        requests=asked,
        keep=keep,
        keep_values=keep_values,
        search=search,
        found_file=folder.progress / "found",
        seed=seed,
        quiet=disable_tqdm,
    )
    plan = choose_plan(leaky.model, leaky.given_reference, by_name=leaky.model is not model)
    run = _Run(inputs, folder, plan, [f"The method is {plan.method}, since {plan.reason}."])
    run.gaps += skipped_rows("listed", known.skipped)
    run.gaps += skipped_rows("requests'", asked.skipped if asked else [])
    if earlier:
        run.lines.append(f"What was asked for and kept in {earlier.root} is carried over.")
    lists = run.find(confirm)
    if stop_after_scan:
        tickets = [line for ticket in run.tickets for line in ticket["lines"]]
        return run.stopped("Correct the lists, then run again without stopping.", tickets)
    bodies = (form.body for document in documents or () for form in document.forms)
    conversing = (
        corpus is None or any(r.asked for r in lists.given) or any(not isinstance(b, str) for b in bodies)
    )
    if reply is None and inputs.chats and conversing:
        args = replace(args, reply=DECLINING)
    settings = [
        inputs.identity,
        run.gaps.copy(),
        asdict(lists),
        evaluation,
        replace(args, output_dir="", disable_tqdm=False),
    ]
    journal = run.begin(settings)
    texts, candidates, kept = run.clean(lists, Output(corpus, encoding, folder.root), args.reply)
    if not (secrets := lists.given + run.memorised(lists.found, candidates, settings)):
        return run.stopped(
            "The model has memorised none of it, as far as could be told. Nothing was changed, and nothing "
            "is to ship. If you have seen a leak, give it as data.",
            statements(run.tickets, folder, shipped=False),
        )
    keep = lists.keep + kept
    return run.repair(Repair(folder, plan, leaky, args, secrets, keep, texts, evaluation), journal, loading)


@dataclass(repr=False)
class _Run:
    """Each stage adds to the summary's `lines`, to the `gaps` in what is covered, and to the `metrics`."""

    inputs: Inputs
    folder: Folder
    plan: Plan
    lines: list[str]
    gaps: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=lambda: {"clean_runtime": 0})
    tickets: list[dict[str, Any]] = field(default_factory=list)

    def find(self, confirm: Confirm | None) -> Lists:
        folder, inputs = self.folder, self.inputs
        journal, asking = folder.finding(lambda: inputs.identity), folder.progress / "requests"
        if not folder.secrets.exists():
            asking.unlink(missing_ok=True)
        title = f"1/4: Finding the people. {self.lines[0]}"
        listing = self._once(
            journal, "lists", title, lambda: make_lists(inputs, folder, confirm), folder.secrets
        )
        if requests := inputs.requests:
            lists = read_lists(folder)
            asked = self._once(
                Journal(asking, lambda: list(map(asdict, requests.listed))),
                "requests",
                "1/4: Finding what the requests stand for.",
                lambda: list_requests(inputs, requests, folder, lists),
                folder.secrets,
            )
            listing = listing | {key: listing[key] + asked[key] for key in ("lines", "gaps", "seconds")}
            self.tickets = asked["tickets"]
        lists = read_lists(folder)
        self.gaps += listing["gaps"]
        self.lines += [
            *listing["lines"],
            f"{len(lists.given + lists.found):,} to remove and {len(lists.kept):,} to keep are listed in "
            f"{folder.lists}. Those files hold personal data.",
        ]
        self.metrics |= {name: listing[name] for name in ("rows", "personal_rows")}
        self.metrics["find_runtime"] = listing["seconds"]
        return lists

    def begin(self, settings: Any) -> Journal:
        journal, earlier = self.folder.repairing(lambda: settings)
        if earlier:
            self.lines.append(f"What was made from an earlier list is now in {earlier}. Do not ship that.")
        return journal

    def clean(
        self, lists: Lists, output: Output, reply: str | None
    ) -> tuple[list[Document], dict[Any, Candidate], list[Record]]:
        """Writes the twins, by the lists as they now are.

        The same reading gives the texts to edit on, each value's contexts, and records of what is kept.
        """
        inputs, started, candidates = self.inputs, time.perf_counter(), dict[Any, Candidate]()
        if inputs.corpus is None or inputs.finds is None:
            return [], candidates, []
        region, framer = inputs.region, inputs.leaky.framed
        marker = Marker(
            inputs.finds, values_of(lists.given, region), lists.kept, region=region, keep_is_whole=True
        )
        twins = Twins(reply or "", inputs.finds.people, region, inputs.seed)
        texts = Texts(random.Random(f"{inputs.seed} texts"), chats=inputs.chats)
        collector, kept, tally = Collector(region, framer=framer), KeptRecords(framer), Tally()

        def watch(document: Document) -> None:
            texts.add(in_forms(document, framer, region))
            collector.gather(candidates, document)
            kept.add(document)

        path = self.folder.root / f"cleaned{output.ending}"
        shutil.rmtree(path, ignore_errors=True)
        cleaner = Cleaner(marker, twins, erased_rows(inputs, lists))
        output.write(
            path, cleaned_rows(inputs.corpus, cleaner, tally, num_proc=inputs.search.num_proc, watch=watch)
        )
        self.lines.append(f"Tune on {path} from now on. It may still hold personal data that was not found.")
        self.lines += tally.describe()
        self.metrics["clean_runtime"] = time.perf_counter() - started
        return texts.listed, candidates, kept.listed

    def memorised(self, found: list[Record], candidates: dict[Any, Candidate], settings: Any) -> list[Record]:
        if not found:
            return []
        self._announce("2/4: Choosing what to test: what the model has memorised.")
        journal = Journal(self.folder.progress / "memorised", lambda: settings)
        started, rewinds = time.perf_counter(), self.plan.method == "rewind"
        recalled, unscored = memorised_records(self.inputs, found, candidates, journal, thorough=not rewinds)
        self.metrics["score_runtime"] = time.perf_counter() - started
        if unscored:
            self.gaps.append(f"{len(unscored):,} value(s) could not be scored ({name_rows(unscored)}).")
        if recalled:
            fate = "removed too, but not tested" if rewinds else "not edited or tested"
            count = len({record.row for record in recalled})
            self.lines.append(f"{count:,} of those found are seen to be memorised. The others are {fate}.")
        return recalled

    def stopped(self, why: str, ending: Sequence[str]) -> FixOutput:
        gaps = (f"Not covered: {gap}" for gap in self.gaps)
        return FixOutput(Verdict.UNKNOWN, "\n".join([*self.lines, *gaps, why, *ending]), self.metrics)

    def repair(self, repair: Repair, journal: Journal, loading: dict[str, Any]) -> FixOutput:
        folder, plan = self.folder, self.plan
        edit = self._once(journal, "edit", "3/4: The edit.", repair.edit, folder.patch)
        if not folder.model_files():
            patch, draft = PrivacyPatch.from_pretrained(folder.patch), folder.progress / "model"
            write_model(plan, patch, self.inputs.leaky, dtype=loading["dtype"], folder=draft)
            folder.hold_back(draft)
        judged, digest = journal.get("verdict"), folder.model_digest()
        if not judged or judged["digest"] != digest or not folder.report.exists():
            journal.put("verdict", None)
            folder.hold_back(folder.model_files())
            (folder.root / "summary.txt").unlink(missing_ok=True)
            self._announce("4/4: Testing the files against the model before.")
            journal.put("verdict", judged := repair.judge(loading, self.gaps) | {"digest": digest})
        verdict = Verdict(judged["verdict"])
        lines = [*self.lines, "", *judged["lines"], CAVEAT, ""]
        replies, page = folder.root / "replies.txt", folder.report / "report.html"
        lines.append(f"Read {replies}, which holds personal data, and {page}.")
        if plan.method == "rewind":
            lines.append(f"Keep {folder.patch} private: it holds what it removes.")
        ending = [f"Verdict: {verdict.headline}", *judged["steps"]]
        if verdict.is_safe:
            folder.release()
            ending.append(f"{folder.ship} holds {plan.shipped}.")
        else:
            folder.hold_back(folder.model_files(), "\n".join(ending))
            ending.append(f"Nothing is to ship. What was made is in {folder.candidate}.")
        summary = "\n".join([*lines, *ending, *statements(self.tickets, folder, shipped=verdict.is_safe)])
        metrics = self.metrics | {"edit_runtime": edit["edit_runtime"]} | judged["metrics"]
        texts = {"summary.txt": summary, "metrics.json": json.dumps(metrics, indent=1)}
        write_files(folder.root, {name: f"{text}\n".encode() for name, text in texts.items()})
        return FixOutput(verdict, summary, metrics, folder.ship if verdict.is_safe else None)

    def _once(self, journal: Journal, key: str, title: str, work: Callable[[], Any], made: Path) -> Any:
        if journal.get(key) is None or not made.exists():
            self._announce(title)
            started = time.perf_counter()
            journal.put(key, {**work(), "seconds": time.perf_counter() - started})
        return journal.get(key)

    def _announce(self, title: str) -> None:
        if not self.inputs.quiet:
            tqdm.write(f"\n== {title}", file=sys.stderr)
