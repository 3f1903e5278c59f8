"""The stages of `fix` that edit the model and judge the result. Each returns figures and shareable words."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.document import Document
from hf_apneap.data.records import Record
from hf_apneap.data.shapes import Body
from hf_apneap.editing.editor import PrivacyEditor
from hf_apneap.editing.examiner import eval_figures
from hf_apneap.editing.summary import table
from hf_apneap.evaluation.local import Local
from hf_apneap.evaluation.measures.membership import MEMBERSHIP
from hf_apneap.evaluation.side_by_side import replies_text, side_by_side
from hf_apneap.evaluation.switch import Adapter
from hf_apneap.evaluation.verdict import Miss
from hf_apneap.evaluation.weights import none_run
from hf_apneap.fixing.folder import Folder
from hf_apneap.fixing.plan import Plan
from hf_apneap.modeling.loading import load_placed
from hf_apneap.modeling.processing import load_tokenizer
from hf_apneap.modeling.scoring import frozen
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.patch.attach import patch_set_aside
from hf_apneap.patch.patch import PrivacyPatch, write_patch
from hf_apneap.patch.verify import load_beside
from hf_apneap.report.assembly import assemble, describe_adapter, describe_model, make_groups, model_name
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.journal import Journal
from hf_apneap.scanning.scanned import Scanned

_RIVALS = 10  # for exposure, which the verdict does not rest on


@dataclass(frozen=True, repr=False)
class Repair:
    folder: Folder
    plan: Plan
    leaky: Scanned
    args: PrivacyEditingArguments
    secrets: list[Record]
    keep: list[Record]
    texts: list[Document]
    evaluation: list[Body]

    @cached_property
    def _editor(self) -> PrivacyEditor:
        return PrivacyEditor(
            self.leaky.model,
            self.args,
            self.secrets,
            retain_dataset=self.texts or None,
            eval_dataset=[{"text" if isinstance(b, str) else "messages": b} for b in self.evaluation] or None,
            keep_dataset=self.keep or None,
            processing_class=self.leaky.encoder.tokenizer,
            patch_config=PrivacyPatchConfig(method=self.plan.method),
            reference_model=self.plan.reference,
        )

    def edit(self) -> dict[str, Any]:
        started = time.perf_counter()
        with patch_set_aside(self.leaky.model):
            with self._editor.training(resume=(self.folder.patch / "checkpoint").exists()):
                self._editor.steer()
            seconds = time.perf_counter() - started
            self._editor.save_model()
        return {"edit_runtime": seconds}

    def judge(self, loading: dict[str, Any], gaps: Sequence[str]) -> dict[str, Any]:
        """The candidate's files, loaded afresh, against the model before. `gaps` are the earlier stages'."""
        folder, examiner, quiet = self.folder, self._editor.examiner, self.args.disable_tqdm
        if self.plan.as_adapter and not any(weight.is_meta for weight in self.leaky.model.parameters()):
            model = load_beside(self.leaky.model, folder.candidate)
        else:
            model = load_placed(folder.candidate, **loading)
        with frozen(model):
            encoder, label = Encoder(model, load_tokenizer(model)), None if quiet else "Asking, after"
            after = Local(lambda: nullcontext(model), encoder, seed=self.args.seed, label=label)
            judgement = examiner.of_model(after).adding([Miss("unfinished", gap) for gap in gaps], {})
            groups = make_groups(judgement, {"after": after}, Journal(), num_candidates=_RIVALS, quiet=quiet)
        patch = PrivacyPatch.from_pretrained(folder.patch)
        patch.metrics = eval_figures(judgement)
        write_patch(patch, folder.patch)
        report = assemble(
            judgement,
            groups,
            model=describe_model(model) | {"name": f"{model_name(self.leaky.model) or 'a model'}, as fixed"},
            patch=None,
            made_with=describe_adapter(Adapter(folder.patch)),
            settings={
                "num_candidates": _RIVALS,
                "seed": self.args.seed,
                "eval_text": "given" if self.evaluation else "held out",
            },
            not_run={MEMBERSHIP: "it needs non-members, which audit takes"}
            | none_run("audit runs it, with --white_box"),
            membership=[],
            white_box={},
            damage={name: judgement.figures[name] for name in ("perplexity_before", "perplexity_after")},
        )
        replies = replies_text(side_by_side(judgement)).encode()
        write_files(folder.root, {"replies.txt": replies}, private=["replies.txt"])
        annex = any(record.request_id for record in self.secrets)
        report.save(folder.report, annex=annex)
        lines = [*table(judgement.figures), "", *report.verdict[1:]]
        if annex:
            lines.append(
                f"Tickets and names are in {folder.report / 'annex.html'}, which holds personal data."
            )
        return {
            "verdict": judgement.verdict,
            "lines": lines,
            "steps": report.to_dict()["decision"]["next_steps"],
            "metrics": patch.metrics | {f"audit_{name}": value for name, value in report.metrics.items()},
        }
