"""Stop a language model reciting personal data, with a small LoRA patch and an audit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hf_apneap.arguments import PrivacyEditingArguments
    from hf_apneap.auditing import audit
    from hf_apneap.config import PrivacyPatchConfig
    from hf_apneap.data.loading import load_records
    from hf_apneap.editing.editor import PrivacyEditor
    from hf_apneap.finding.clean import clean
    from hf_apneap.fixing.run import fix
    from hf_apneap.patch.patch import PrivacyPatch
    from hf_apneap.report.leakage_report import LeakageReport
    from hf_apneap.scanning.run import scan

__all__ = [
    "LeakageReport",
    "PrivacyEditingArguments",
    "PrivacyEditor",
    "PrivacyPatch",
    "PrivacyPatchConfig",
    "audit",
    "clean",
    "fix",
    "load_records",
    "scan",
]

# Imported on first use, so that `hf-apneap --help` does not wait for torch.
_MODULES = {
    "LeakageReport": "report.leakage_report",
    "PrivacyEditingArguments": "arguments",
    "PrivacyEditor": "editing.editor",
    "PrivacyPatch": "patch.patch",
    "PrivacyPatchConfig": "config",
    "audit": "auditing",
    "clean": "finding.clean",
    "fix": "fixing.run",
    "load_records": "data.loading",
    "scan": "scanning.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
