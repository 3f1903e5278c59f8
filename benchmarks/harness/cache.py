"""Tuned models and results, kept outside the repository so that a run resumes."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("HF_APNEAP_BENCHMARK_CACHE", Path.home() / ".cache" / "hf-apneap-benchmarks"))


def cached(path: Path, compute: Callable[[], Any]) -> Any:
    """The JSON at `path`, which `compute` gives the first time."""
    if not path.exists():
        result = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(result)
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())


def short_key(*settings: object) -> str:
    return hashlib.sha256(" ".join(map(str, settings)).encode()).hexdigest()[:6]
