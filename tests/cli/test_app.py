import sys
from importlib.metadata import version

import pytest

from gradingd.cli.main import main


def output_of(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["gradingd", *arguments])
    with pytest.raises(SystemExit, match="0"):
        main()
    return capsys.readouterr().out


def test_version(monkeypatch, capsys):
    assert output_of(monkeypatch, capsys, "--version") == f"gradingd {version('gradingd')}\n"


@pytest.mark.parametrize("command", [[], ["run"]])
def test_flags_show_no_type(monkeypatch, capsys, command):
    text = output_of(monkeypatch, capsys, *command, "--help")
    assert "Show this message" in text and "bool" not in text
