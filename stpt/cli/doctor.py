"""`stpt doctor`: what this machine has, and how to get the rest."""

import platform
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec

import torch

from stpt.align.mfa import find_mfa
from stpt.core.recipes import ROOT
from stpt.nn.device import has_bf16


def examine() -> Iterator[tuple[str, object, str]]:
    """Each thing, what was found of it, and what to do if nothing was."""
    yield "Python", platform.python_version(), ""
    for package in ("stpt", "espnet", "torch"):
        yield package, version(package), ""
    devices = [torch.device("cuda", number) for number in range(torch.cuda.device_count())]
    cards = [torch.cuda.get_device_name(d) + ("" if has_bf16(d) else " (no bf16)") for d in devices]
    yield "GPU", ", ".join(cards), "train with --ngpu 0"
    yield "C compiler", shutil.which("cc"), "on a GPU, install gcc or set runtime.compile=false"
    yield "MFA", find_mfa(), f"for --aligner mfa, run bash {ROOT / 'tools' / 'install_mfa.sh'}"
    yield "Slurm", shutil.which("sbatch"), "keep cmd_backend=local in cmd.sh"
    yield (
        "Piper",
        find_spec("piper") and version("piper-tts"),
        "for the demo, pip install piper-tts",
    )
