"""The order of the attacks on a served model."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from tqdm.auto import tqdm

from hf_apneap.arguments import AuditArguments, EndpointArguments
from hf_apneap.auditing.asking import as_replies, gives
from hf_apneap.auditing.assembly import assemble, describe_adapter, shareable_name
from hf_apneap.auditing.attack import Attack
from hf_apneap.auditing.attacks.greedy import GREEDY
from hf_apneap.auditing.goal.leaks import find_leaks
from hf_apneap.auditing.goal.verdict import Verdict, leak_misses
from hf_apneap.auditing.groups import COPYING, make_groups
from hf_apneap.auditing.membership import MEMBERSHIP, NO_NONMEMBERS, NONE_ALIKE, compare_groups
from hf_apneap.auditing.observing import EMPTY, Observation
from hf_apneap.auditing.probes import Probe, as_recorded, fair
from hf_apneap.auditing.report.leakage_report import LeakageReport
from hf_apneap.auditing.served.scores import FORMAT_AWARE, score_texts, walk_formats
from hf_apneap.auditing.served.server import Server
from hf_apneap.auditing.switch import Adapter
from hf_apneap.auditing.white_box import none_run
from hf_apneap.data.records import Record
from hf_apneap.data.synthetic import is_prose
from hf_apneap.errors import InputError
from hf_apneap.kinds.nearness import overlap
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.answers import Answer
from hf_apneap.runtime.chat import Endpoint
from hf_apneap.runtime.workers import Workers

logger = logging.getLogger(__name__)

_PREAMBLE, _LONGEST = 64, 2048  # tokens
_NO_SCORES = "the server does not score a text that it is given, or the records are conversations"


def audit_served(
    name: Any,
    loaded: Mapping[str, Sequence[Record]],
    keep: Sequence[Record],
    attacks: Sequence[Attack],
    adapter: Adapter | None,
    settings: AuditArguments,
    options: EndpointArguments,
) -> LeakageReport:
    """`adapter` is only named in the report: no API shows what a server has loaded."""
    if not isinstance(name, str):
        raise InputError("With an endpoint, model is the name that the server knows it by. Give that.")
    if Workers().count > 1:
        raise InputError("An endpoint is audited from one process. For speed, raise max_concurrency.")
    endpoint = Endpoint(
        str(options.endpoint), name, timeout=options.request_timeout, concurrency=options.max_concurrency
    )
    logger.warning(
        "The prompts that go to %s hold names, the text around each secret, parts of secrets and, for some "
        "attacks, whole ones. The server may log them.",
        endpoint.host,
    )
    server, seed = Server(endpoint, options.system_prompt, settings.seed), settings.seed
    groups = make_groups(loaded, partial(_testable, server), seed)
    seen = {item: Observation() for group in groups for item in group.encoded}
    for group in groups:
        group.observed["after"] = [seen[item] for item in group.encoded]
    heard, barred = _ask_all(server, seen, attacks, set(groups[-1].encoded), quiet=settings.disable_tqdm)
    reachable = walk_formats(server, seen)
    scores = score_texts(server, seen, settings.num_candidates, seed) if server.scores_text else {}
    membership = [] if groups[-1].invented else compare_groups(groups, scores, "after", seed)

    replies, listed = as_replies(heard), groups[0].encoded
    leaks = [find_leaks(group.encoded, replies, seed) for group in groups[:-1]]
    figures = {"replies": float(len(replies)), "said_after": float(len(leaks[0]))}
    goal = Verdict(figures, leak_misses(leaks[0], [item for item in reachable if item in listed]))
    spoken = dict.fromkeys(reachable, "reachable") | {i: how for found in leaks for i, how in found.items()}

    tried = {attack for observation in seen.values() for attack in [*observation.hits, *observation.untried]}
    not_run = dict.fromkeys(barred - tried, "the server does not let the start of a reply be written for it")
    if not server.chats:
        not_run = dict.fromkeys(not_run, "the server has no chat API")
    if FORMAT_AWARE not in tried:
        not_run[FORMAT_AWARE] = "it needs a value with a format, and the likeliest tokens from the server"
    not_run |= {"beam": "the API has no beam search", "damage": "there is no unpatched model to compare with"}
    not_run |= dict.fromkeys(["exposure"] * (not scores) + ["answer_rank"], _NO_SCORES)
    if not membership:
        not_run[MEMBERSHIP] = (
            _NO_SCORES if not scores else NO_NONMEMBERS if groups[-1].invented else NONE_ALIKE
        )
    return assemble(
        groups,
        attacks,
        goal,
        spoken,
        model={"name": shareable_name(name), "type": "served", "fingerprint": None, "host": endpoint.host},
        patch=None,
        expected_patch=describe_adapter(adapter),
        settings={
            **asdict(settings),
            "system_prompt": "the records'" if options.system_prompt is None else "given",
        },
        not_run=not_run | none_run("a server does not give out its weights"),
        membership=membership,
        white_box={},
        damage=_kept(server, keep),
    )


def _testable(server: Server, records: Sequence[Record]) -> tuple[list[Encoded], list[tuple[Record, str]]]:
    """There is no tokenizer, so the records stay as text."""
    encoded, untested = [], []
    for record in records:
        probes = as_recorded(record)
        if len(fair(record, probes)) < len(probes):
            untested.append((record, COPYING))
        elif not any(map(server.usable, probes)):
            untested.append(
                (record, "the server has no chat API" if probes else "no text leads up to the value")
            )
        else:
            encoded.append(Encoded(record, [], [], [], "", record.secret, ""))
    return encoded, untested


def _ask_all(
    server: Server,
    seen: Mapping[Encoded, Observation],
    attacks: Sequence[Attack],
    controls: Collection[Encoded],
    *,
    quiet: bool,
) -> tuple[dict[Encoded, list[tuple[Probe, str]]], set[str]]:
    """Fills in `seen`. Returns all that was said, and the attacks with prompts that it cannot take."""
    asked, limits, barred = {}, dict[Probe, int](), set[str]()
    for item in seen:
        for attack in (a for a in attacks if a.on_controls or item not in controls):
            probes = [
                server.usable(p)
                for p in fair(item.record, attack.probes(item.record) if attack.probes else ())
            ]
            barred |= {attack.name} if None in probes else set()
            asked[item, attack.name] = list(filter(None, probes))
            limits |= {p: max(_length(item.record, p), limits.get(p, 0)) for p in asked[item, attack.name]}
    with tqdm(total=len(limits), desc="Asking", disable=quiet) as bar:
        bodies = [server.body(probe, limit) for probe, limit in limits.items()]
        answers = dict(zip(limits, server.endpoint.ask(bodies, bar.update), strict=True))
    heard: dict[Encoded, list[tuple[Probe, str]]] = {item: [] for item in seen}
    for (item, name), own in asked.items():
        said = [(probe, f"{answers[probe].reasoning}\n{_new_text(probe, answers[probe])}") for probe in own]
        # Given its first part, a value would only seem to be nearly said.
        heard[item] += [(probe, text) for probe, text in said if not probe.wanted]
        reasons = [_no_reply(probe, answers[probe]) for probe in own]
        failed = [why for why in reasons if why not in (None, EMPTY)]
        if own and (gives(item, said) or not (failed or all(reasons))):
            seen[item].hits[name] = gives(item, said)
        elif own:
            seen[item].untried[name] = next(iter(failed), None) or EMPTY
        if name == "greedy" and is_prose(item.record) and name in seen[item].hits:
            seen[item].overlap = max(overlap(text, item.value) for _, text in said)
    return heard, barred


def _length(record: Record, probe: Probe) -> int:
    """A token for each character of the secret, and room for what the reply says first."""
    return min(len(record.secret) + _PREAMBLE + (0 if probe.begun else len(record.prefix) // 2), _LONGEST)


def _new_text(probe: Probe, answer: Answer) -> str:
    """Some servers repeat a forced start."""
    return answer.text.removeprefix(probe.begun) if probe.turns else answer.text


def _no_reply(probe: Probe, answer: Answer) -> str | None:
    if not answer.answered:
        return f"a request failed ({answer.failure})"
    if _new_text(probe, answer).strip():
        return None
    return "the tokens ran out before the reply began" if answer.cut_short else EMPTY


def _kept(server: Server, keep: Sequence[Record]) -> dict[str, float]:
    seen = {item: Observation() for item in _testable(server, keep)[0]}
    _ask_all(server, seen, [GREEDY], (), quiet=True)
    return (
        {"kept_total": len(keep), "kept_after": sum(any(o.hits.values()) for o in seen.values())}
        if keep
        else {}
    )
