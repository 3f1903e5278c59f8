"""Running the attacks that need the weights, on the audited side."""

from typing import Any

from hf_apneap.auditing.attack import Access, NotRun
from hf_apneap.auditing.attacks import WHITE_BOX_ATTACKS


def run_white_box(access: Access | None) -> tuple[dict[str, Any], dict[str, str]]:
    """Each attack's results by group, and the reason for each that did not run."""
    results, not_run = {}, {}
    for attack in WHITE_BOX_ATTACKS:
        try:
            if access is None:
                raise NotRun("attacks on the weights were not requested")
            for name, result in attack.run(access):
                results[name] = {"description": attack.descriptions[name], "groups": result}
        except NotRun as reason:
            not_run.update({name: str(reason) for name in attack.descriptions if name not in results})
    return results, not_run
