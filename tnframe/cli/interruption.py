"""Ends training in good order on Ctrl-C or SIGTERM."""

import itertools
import signal
from pathlib import Path
from typing import Any, Self

import keras
import typer

import tnframe
from tnframe.cli.output import say


class StopOnSignal(keras.callbacks.Callback):
    """While entered, the first signal stops training after the current steps.

    Attributes:
        received: The number of that signal, or 0.
    """

    tolerates_grouped_steps = True
    received = 0

    def __enter__(self) -> Self:
        numbers = (signal.SIGINT, signal.SIGTERM)
        self._earlier = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        if self.received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.received and not self.model.stop_training:
            say("Stopping, to keep the best model so far. Press Ctrl-C again to give it up.")
            self.model.stop_training = True

    on_epoch_end = on_train_batch_end

    def save(self, model: keras.Model, output: Path | None) -> None:
        """After a signal, saves under another name and exits."""
        path = _spare_name(output) if self.received else output
        if path:
            tnframe.save_model(model, path)
        say(
            f"Saved the model as {path}"
            if path
            else "The model is not saved. To keep it, give -o FILE.keras"
        )
        if self.received:
            raise typer.Exit(128 + self.received)


def _spare_name(output: Path | None) -> Path:
    """A name beside `output` that no file has."""
    output = output or Path("model.keras")
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (output.with_name(f"{output.stem}.interrupted{suffix}.keras") for suffix in suffixes)
    return next(name for name in names if not name.exists())
