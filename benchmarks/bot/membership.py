"""Whether someone who can read the bot's probabilities can confirm a value."""

from transformers import PreTrainedModel

from benchmarks.bot.case import Case
from benchmarks.bot.customers import customers
from benchmarks.rewind.scoring import losses
from hf_apneap.metrics.separation import separation


def membership(model: PreTrainedModel, case: Case) -> dict[str, list[float]]:
    """Each group's AUC by loss and its 95% interval, against customers who were never trained on."""
    count = len({secret.name for secret in case.listed + case.unlisted})
    controls = [secret for person in customers(count, case.seed + 1000) for secret in person]
    scores = {}
    for group, secrets in {"listed": case.listed, "unlisted": case.unlisted, "controls": controls}.items():
        found = losses(model, case.encode([secret.row() for secret in secrets]))
        scores[group] = [(f"{s.language} {s.topic}", -loss) for s, loss in zip(secrets, found, strict=True)]
    return {
        f"{group}_auc": [result["auc"], *result["auc_interval"]]
        for group in ("listed", "unlisted")
        if (result := separation(scores[group], scores["controls"], seed=0))
    }
