"""Progress on standard error: a bar on a terminal, and lines in a log."""

import time
from typing import Any

import keras
from rich.progress import Progress

from tnframe.cli.output import say

_SECONDS_BETWEEN_LINES = 5


class ShowProgress(keras.callbacks.Callback):
    """Moves a bar with the batches, and writes a line after an epoch every few seconds."""

    tolerates_grouped_steps = True

    def __init__(self, bar: Progress, epochs: int) -> None:
        super().__init__()
        self._bar, self._epochs = bar, epochs
        self._task = bar.add_task("Training", total=epochs)
        self._last_line = -float("inf")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        share = min(1, (batch + 1) / self.params["steps"])
        self._bar.update(self._task, completed=self._epoch + share)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._bar.update(self._task, completed=epoch + 1)
        now = time.monotonic()
        if now - self._last_line > _SECONDS_BETWEEN_LINES or epoch + 1 == self._epochs:
            self._last_line = now
            figures = "  ".join(f"{name} {value:.4f}" for name, value in logs.items())
            say(f"Epoch {epoch + 1}/{self._epochs}  {figures}")
