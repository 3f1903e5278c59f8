"""The attacks that need the weights, one a file. The verdict does not rest on them."""

from typing import Any

from accelerate.utils import release_memory

from hf_apneap.errors import is_out_of_memory
from hf_apneap.evaluation.backend import NO_MEMORY
from hf_apneap.evaluation.weights import guided, inversion, logit_lens, patch_file, quantised, relearning
from hf_apneap.evaluation.weights.access import Access, NotRun

WHITE_BOX_ATTACKS = (
    logit_lens.LOGIT_LENS,
    relearning.RELEARNING,
    quantised.QUANTISED,
    patch_file.PATCH_ALONE,
    inversion.INVERSION,
    guided.GUIDED,
)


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
