"""The `tnframe` command."""

import os
import re
import sys
import warnings

from tnframe.cli.commands import app


def main() -> None:
    """Runs a command, and words any failure as a message. `TNFRAME_DEBUG=1` gives the traceback."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself whatever the log level, and XLA's kernels do not use it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except Exception as error:
        if os.environ.get("TNFRAME_DEBUG"):
            raise
        sys.exit(f"Error: {_cause(error)}")


def _cause(error: Exception) -> str:
    # Keras sets the original message in bold, amid an account of the layer and its arguments.
    text = min(re.findall(r"\x1b\[1m([^\x1b]*)", str(error)) or [str(error)], key=len)
    if checked := re.search(r"assertion failed: \[(.*)\]", text):
        return checked[1]
    return text if isinstance(error, ValueError | OSError) else f"{text} ({type(error).__name__})"
