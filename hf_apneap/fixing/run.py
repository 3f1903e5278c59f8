"""`fix`: the order of its stages, and what it says."""

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from accelerate.utils import release_memory
from tqdm.auto import tqdm

from hf_apneap.arguments import DECLINING, PrivacyEditingArguments
from hf_apneap.auditing.report.wording import CAVEAT
from hf_apneap.data.corpus import Corpus
from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.errors import InputError
from hf_apneap.fixing.folder import Folder, one_run_at_a_time
from hf_apneap.fixing.lists import read_list, write_lists
from hf_apneap.fixing.plan import choose_plan, write_ship
from hf_apneap.fixing.retain import retain_texts
from hf_apneap.fixing.stages import Mending
from hf_apneap.kinds.phone import check_region
from hf_apneap.patch.patch import PrivacyPatch
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.workers import Workers
from hf_apneap.scanning.requests import Requests
from hf_apneap.scanning.run import scan
from hf_apneap.scanning.scanned import Scanned


@dataclass(frozen=True)
class FixOutput:
    """What `fix` returns. `summary` holds no personal data. `ship` is None if nothing was made."""

    goal_met: bool
    summary: str = field(repr=False)
    metrics: dict[str, float] = field(default_factory=dict, repr=False)
    ship: Path | None = None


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
    max_steps: int | None = None,
    max_perplexity_increase: float = PrivacyEditingArguments.max_perplexity_increase,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    seed: int = 0,
    disable_tqdm: bool = False,
) -> FixOutput:
    """From a leaky model, and a corpus, known leaks (`data`) or requests, to `ship`, `patch` and `report`.

    The same call goes on where an earlier one stopped, with the lists in `output_dir/lists` as they are by
    then. A chat model declines with `reply`, or with a default; "" turns that off. docs/fix.md has the rest.
    """
    if corpus is None and data is None and requests is None:
        raise InputError(
            "There is nothing to go on. Give a corpus, known leaks (data), requests, or several."
        )
    if Workers().count > 1:
        raise InputError("fix runs in one process. For several, run scan, edit and audit.")
    folder, region = Folder(output_dir), check_region(region)
    args = PrivacyEditingArguments(
        output_dir=str(folder.patch),
        reply=reply or None,
        max_steps=max_steps,
        max_perplexity_increase=max_perplexity_increase,
        seed=seed,
        disable_tqdm=disable_tqdm,
    )
    reading: dict[str, Any] = {"columns": columns, "skip_bad": skip_bad, "encoding": encoding}
    known = [] if data is None else load_records(data, whole_reply=whole_reply, **reading)
    keep = [] if keep_data is None else load_records(keep_data, **reading)
    evaluation = [] if eval_data is None else load_texts(eval_data, **reading)
    asked = None if requests is None else Requests(requests, region=region, **reading)
    loading = {"dtype": dtype, "device_map": device_map, "load_in_4bit": load_in_4bit}
    leaky = Scanned(model, processing_class, loading, reference_model)
    documents = Corpus(corpus, render=leaky.render, quiet=disable_tqdm, **reading)
    if corpus is not None:
        documents.check()
    plan, tokenizer = (
        choose_plan(leaky.model, reference_model, by_name=leaky.model is not model),
        leaky.encoder.tokenizer,
    )
    chats, lines = bool(tokenizer.chat_template), [f"Method: {plan.method}, since {plan.reason}."]

    def stage(journal: Journal, key: str, title: str, work: Callable[[], Any], *, made: bool = True) -> Any:
        if journal.get(key) is None or not made:
            if not disable_tqdm:
                tqdm.write(f"\n== {title}", file=sys.stderr)
            journal.put(key, work())
        return journal.get(key)

    def find() -> dict[str, Any]:
        options = {
            "processing_class": tokenizer,
            "region": region,
            "seed": seed,
            "disable_tqdm": disable_tqdm,
        }
        ways = [{"reference_model": reference_model, "ner_model": ner_model}] * (corpus is not None)
        ways += [{"requests": asked}] * (asked is not None)
        source = None if corpus is None else documents
        scans = [
            scan(leaky.model, source, checkpoint_file=folder.progress / f"scan-{number}", **options, **way)
            for number, way in enumerate(ways)
        ]
        found = write_lists(folder, scans, known, keep, chats=chats)
        found["gaps"] += [f"{count:,} {what} could not be read." for what, count in documents.unread.items()]
        if corpus is None and scans and scans[0].not_found:
            found["gaps"].append(f"{len(scans[0].not_found):,} request(s) could not be looked for.")
        return found

    given = [asdict(item) for items in (known, keep, asked.listed if asked else []) for item in items]
    journal = folder.finding(lambda: [leaky.fingerprint(), documents.digest, given, region, str(ner_model)])
    found = stage(journal, "scan", f"Finding the secrets. {lines[0]}", find, made=folder.secrets.exists())
    secrets, keep = read_list(folder.secrets), read_list(folder.keep)
    lines += [
        *found["lines"],
        *["No corpus was scanned, so the model may hold other secrets."] * (corpus is None),
    ]
    lines.append(f"{len(secrets):,} record(s) to remove and {len(keep):,} to keep are in {folder.lists}.")
    lines[-1] += " Those files hold personal data."
    if stop_after_scan:
        return FixOutput(False, "\n".join([*lines, "Correct the lists, then run again without stopping."]))
    if not secrets:
        lines.append("Nothing was changed, and nothing is to ship. If you have seen a leak, give it as data.")
        return FixOutput(False, "\n".join(lines))

    if reply is None and chats and (corpus is None or any(record.asked for record in secrets)):
        args = replace(args, reply=DECLINING)
    rng = random.Random(f"{seed} retain")
    retain = (
        [] if corpus is None else retain_texts(documents, secrets, keep, chats=chats, region=region, rng=rng)
    )
    mending = Mending(folder, plan, args, secrets, keep, retain, evaluation, reference_model)
    settings = replace(args, output_dir="", disable_tqdm=False)
    journal, earlier = folder.mending(lambda: [[asdict(r) for r in secrets + keep], evaluation, settings])
    lines += [f"What was made from an earlier list is now in {earlier}. Do not ship that."] * bool(earlier)
    trial = stage(
        journal,
        "trial",
        "A first edit, with some secrets held back.",
        lambda: mending.trial(leaky.model, leaky.encoder),
    )
    edit = stage(
        journal,
        "edit",
        "The edit, with all the secrets.",
        lambda: mending.edit(leaky.model, leaky.encoder),
        made=folder.patch.exists(),
    )
    leaky.unload()
    release_memory()
    if not folder.ship.exists():
        patch = PrivacyPatch.from_pretrained(folder.patch)
        write_ship(
            plan,
            patch,
            model,
            tokenizer=tokenizer,
            loading=loading,
            draft=folder.progress / "ship",
            ship=folder.ship,
        )
    report = stage(
        journal,
        f"audit {folder.ship_digest()}",
        "Attacking what is to ship.",
        lambda: mending.audit(loading, model, edit["misses"] | dict.fromkeys(found["gaps"], "unfinished")),
        made=folder.report.exists(),
    )

    met = bool(edit["metrics"]["eval_goal_met"] and report["metrics"]["goal_met"] and not found["gaps"])
    summary = "\n".join(
        [*lines, *_ending(mending, trial, edit["lines"], report["lines"], found["gaps"], met)]
    )
    write_files(folder.root, {"summary.txt": f"{summary}\n".encode()})
    metrics = {**trial, **edit["metrics"], **{f"audit_{name}": v for name, v in report["metrics"].items()}}
    return FixOutput(met, summary, metrics, folder.ship)


def _ending(
    mending: Mending, trial: dict[str, int], edit: list[str], audit: list[str], gaps: Sequence[str], met: bool
) -> list[str]:
    folder, plan = mending.folder, mending.plan
    lines = ["", "The list is too short to hold some back, so nothing is known of secrets that it lacks."]
    if trial["held_back"]:
        lines[1] = (
            "A first edit was not told of {held_back} of them. Of those, {held_back_extracted_after} still "
            "came out, against {held_back_extracted_before} before. Unlisted secrets may fare alike."
        ).format(**trial)
    lines += ["", "The edit, with all of them:", *(f"  {line}" for line in edit)]
    lines += ["", "The audit of the files to ship:", *(f"  {line}" for line in [*audit, CAVEAT]), ""]
    lines += [f"Not covered: {gap}" for gap in gaps]
    lines.append(
        f"Read {folder.root / 'replies.txt'}, which holds personal data, and {folder.report / 'report.html'}."
    )
    if plan.method == "rewind":
        lines.append(f"Keep {folder.patch} private: it holds what it removes.")
    advice = "Goal met. Ship" if met else "Goal missed, as said above. Weigh that before you ship"
    return [*lines, f"{advice} {folder.ship}: {plan.shipped}."]
