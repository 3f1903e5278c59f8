"""The stages of `fix` that edit and audit. Each returns figures and shareable words, for the journal."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.auditing.assembly import describe_adapter, shareable_name
from hf_apneap.auditing.run import audit
from hf_apneap.auditing.switch import Adapter
from hf_apneap.cleaning.marks import Marked
from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.data.records import Record
from hf_apneap.data.shapes import Body
from hf_apneap.editing.editor import PrivacyEditor
from hf_apneap.editing.summary import replies_text
from hf_apneap.fixing.folder import Folder
from hf_apneap.fixing.plan import Plan
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.weights import unwrap_model
from hf_apneap.patch.attach import patch_set_aside
from hf_apneap.runtime.atomic import write_files
from hf_apneap.runtime.workers import Workers

_RIVALS = 10  # for exposure, which the verdict does not rest on


@dataclass(frozen=True, repr=False)
class Mending:
    folder: Folder
    plan: Plan
    args: PrivacyEditingArguments
    secrets: list[Record]
    keep: list[Record]
    texts: list[Marked]
    evaluation: list[Body]
    reference_model: Any

    def edit(self, model: Any, encoder: Encoder) -> dict[str, Any]:
        with patch_set_aside(model):
            editor = PrivacyEditor(
                model,
                self.args,
                self.secrets,
                retain_dataset=self.texts or None,
                eval_dataset=_rows(self.evaluation),
                keep_dataset=self.keep or None,
                processing_class=encoder.tokenizer,
                patch_config=PrivacyPatchConfig(method=self.plan.method),
                reference_model=self.reference_model,
            )
            result = editor.train(resume_from_checkpoint=(self.folder.patch / "checkpoint").exists())
            replies = replies_text(editor.replies()).encode()
            write_files(self.folder.root, {"replies.txt": replies}, private=["replies.txt"])
            editor.save_model()
        misses = {miss.finding: miss.name for miss in result.misses}
        return {"metrics": result.metrics, "lines": result.summary.splitlines(), "misses": misses}

    def audit(self, loading: dict[str, Any], source: Any, misses: dict[str, str]) -> dict[str, Any]:
        """Of the shipped files, loaded afresh. Their report also says what the earlier stages missed."""
        model = load_model(self.folder.ship, **loading)
        Workers().place(model)
        report = audit(
            model,
            self.secrets,
            keep_dataset=self.keep or None,
            eval_dataset=_rows(self.evaluation),
            checkpoint_file=self.folder.progress / "audit",
            num_candidates=_RIVALS,
            seed=self.args.seed + 1,  # other rewordings and samples than the edit has had to pass
            disable_tqdm=self.args.disable_tqdm,
        )
        name = shareable_name(source if isinstance(source, str | Path) else unwrap_model(source).name_or_path)
        filed = report.amended(
            misses=misses,
            model=report.to_dict()["model"] | {"name": f"{name or 'a model'}, as fixed"},
            made_with=describe_adapter(Adapter(self.folder.patch)),
        )
        annex = any(record.request_id for record in self.secrets)
        filed.save(self.folder.report, annex=annex)
        lines = [f"Tickets and names are in {self.folder.report / 'annex.html'}, which holds personal data."]
        return {"metrics": report.metrics, "lines": report.verdict + lines * annex}


def _rows(bodies: list[Body]) -> list[dict[str, Any]] | None:
    return [{"text" if isinstance(body, str) else "messages": body} for body in bodies] or None
