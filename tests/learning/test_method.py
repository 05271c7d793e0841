import sys

import pytest

from gradingd.errors import InputError
from gradingd.learning.training.method import require_pytorch


def test_without_pytorch_one_line_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r'^.*PyTorch.*pip install "\.\[train\]"$'):
        require_pytorch()
