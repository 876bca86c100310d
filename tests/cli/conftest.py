import sys

import pytest

from tnframe.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and returns its standard output. A failure exits."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tnframe", *arguments])
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run
