"""Running the attacks that need the weights, on the audited side."""

from typing import Any

from accelerate.utils import release_memory

from hf_apneap.auditing.attack import NO_MEMORY, Access, NotRun
from hf_apneap.auditing.attacks import WHITE_BOX_ATTACKS
from hf_apneap.errors import is_out_of_memory


def none_run(reason: str) -> dict[str, str]:
    return {name: reason for attack in WHITE_BOX_ATTACKS for name in attack.descriptions}


def run_white_box(access: Access) -> tuple[dict[str, Any], dict[str, str]]:
    """Each attack's results by group, and the reason for each that did not run."""
    results, not_run = {}, dict[str, str]()
    for attack in WHITE_BOX_ATTACKS:
        try:
            for name, result in attack.run(access):
                results[name] = {"description": attack.descriptions[name], "groups": result}
            continue
        except NotRun as error:
            reason = str(error)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            reason = NO_MEMORY
        release_memory()
        not_run |= {name: reason for name in attack.descriptions if name not in results}
    return results, not_run
