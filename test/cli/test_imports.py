"""Imports run one way, and light commands stay light."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "forbidden"),
    [
        ("stpt.cli.main", "numpy"),
        (
            "stpt.score.results, stpt.align.choose, stpt.corpora.mini, stpt.decode.packed_model",
            "torch",
        ),
        ("stpt.decode.speech2text, stpt.train.launch", "espnet2.tasks"),
    ],
)
def test_does_not_import(modules, forbidden):
    code = f"import sys, {modules}; sys.exit({forbidden!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
