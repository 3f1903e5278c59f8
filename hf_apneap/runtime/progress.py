"""Progress bars and `TrainerCallback` events for one editor."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.runtime.workers import Workers

T = TypeVar("T")


def bar(description: str, rows: int, quiet: bool) -> Any:
    """Gives a progress bar over rows, which appears once a stage has taken two seconds."""
    hidden = quiet or not Workers().is_main
    return tqdm(desc=description, total=rows, unit=" rows", disable=hidden, leave=False, delay=2)


class Progress:
    """Calls callbacks as `Trainer` does: `event(args, state, control, model=, processing_class=, …)`."""

    def __init__(
        self, args: PrivacyEditingArguments, callbacks: Sequence[Any], *, workers: Workers, **context: Any
    ) -> None:
        self._args, self._context = args, context
        self._callbacks: list[TrainerCallback] = [c() if isinstance(c, type) else c for c in callbacks]
        self._workers, is_main = workers, workers.is_main
        self.quiet = args.disable_tqdm or not is_main
        self.state = TrainerState(is_world_process_zero=is_main, is_local_process_zero=is_main)
        self.control = TrainerControl()

    def event(self, name: str, **extra: Any) -> None:
        for callback in self._callbacks:
            result = getattr(callback, name)(self._args, self.state, self.control, **self._context, **extra)
            self.control = result or self.control

    def log(self, logs: Mapping[str, float]) -> None:
        self.state.log_history.append({**logs, "step": self.state.global_step})
        self.event("on_log", logs=dict(logs))

    def say(self, message: str) -> None:
        """Which stage is running, or why. It goes where the bars go."""
        if not self.quiet:
            tqdm.write(message, file=sys.stderr)

    def bar(self, items: Iterable[T], description: str) -> Iterable[T]:
        return tqdm(items, desc=description, disable=self.quiet)

    def steps(self, start: int, stop: int) -> Iterable[int]:
        """Fitting steps between their events, until a callback asks to stop."""
        self.state.global_step, self.state.max_steps = start, stop
        for step in self.bar(range(start, stop), "Steering"):
            self.event("on_step_begin")
            yield step
            self.state.global_step = step + 1
            self.event("on_step_end")
            self.control.should_training_stop = self._workers.any(self.control.should_training_stop)
            if self.control.should_training_stop:
                return
