"""The Montreal Forced Aligner, run from its own environment."""

import json
import logging
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import soundfile
import yaml

from stpt.align.alignment import Alignment, Request
from stpt.align.textgrid import read_textgrid
from stpt.audio.reading import RATE, to_int16
from stpt.core.errors import UserError, some
from stpt.core.files import write_lines
from stpt.core.recipes import ROOT
from stpt.text.g2p import Pronunciation
from stpt.text.lexicon import without_stress

log = logging.getLogger(__name__)

DEFAULT_TRAINING = {
    "training": [
        {"monophone": {"subset": 10_000, "max_gaussians": 1000, "boost_silence": 1.25}},
        {"triphone": {"subset": 0, "num_leaves": 2000, "max_gaussians": 10_000}},
    ]
}


def find_mfa() -> Path | None:
    """`STPT_MFA` names the environment's folder; then come `tools/mfa` and the PATH."""
    environments = [os.environ.get("STPT_MFA"), ROOT / "tools" / "mfa"]
    folders = [str(Path(each, "bin")) for each in environments if each]
    found = shutil.which("mfa", path=os.pathsep.join([*folders, os.environ.get("PATH", "")]))
    return Path(found).absolute() if found else None


def require_mfa() -> Path:
    if (mfa := find_mfa()) is None:
        script = ROOT / "tools" / "install_mfa.sh"
        raise UserError(f"mfa is not installed; run {script}, or for English use --aligner sphinx")
    return mfa


class _Workspace:
    """One call's corpus, dictionary and state, so that jobs that share a home never collide."""

    def __init__(
        self, folder: str, requests: Sequence[Request], lexicon: dict[str, Pronunciation]
    ) -> None:
        self.folder = Path(folder)
        # MFA would split, fold or drop some words and file names, so it only sees numbers.
        words = {word: f"w{n}" for n, word in enumerate({w: 0 for r in requests for w in r.words})}
        entries = (f"{name}\t{' '.join(lexicon[word])}" for word, name in words.items())
        write_lines(self.folder / "words.dict", entries)
        self.speakers: dict[str, int] = {}
        self.names = []
        for number, request in enumerate(requests):
            speaker = self.speakers.setdefault(request.speaker, len(self.speakers))
            self.names.append(f"s{speaker}/u{number}")
            stem = self.folder / "corpus" / self.names[-1]
            stem.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(stem.with_suffix(".wav"), to_int16(request.samples()), RATE)
            stem.with_suffix(".lab").write_text(" ".join(words[word] for word in request.words))

    def run(self, action: str, *arguments: object) -> None:
        mfa = require_mfa()
        environment = os.environ | {
            "PATH": f"{mfa.parent}{os.pathsep}{os.environ['PATH']}",
            "MFA_ROOT_DIR": str(self.folder / "state"),
        }
        command = [mfa, action, "corpus", "words.dict", *arguments, "--clean", "--no_use_postgres"]
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            log.info("%s", done.stdout)
            ending = " ".join(done.stdout.split())[-200:]
            raise UserError(f"mfa {action} failed with status {done.returncode}: …{ending}")


def train_model(
    requests: Sequence[Request],
    lexicon: dict[str, Pronunciation],
    model: Path,
    config: Path | None,
    processes: int,
) -> None:
    """Trains an HMM-GMM on the requests themselves."""
    with tempfile.TemporaryDirectory(prefix="stpt-mfa-") as folder:
        workspace = _Workspace(folder, requests, lexicon)
        settings = config.read_text() if config else yaml.safe_dump(DEFAULT_TRAINING)
        Path(folder, "training.yaml").write_text(settings)
        options = ["--config_path", "training.yaml", "--num_jobs", processes]
        if len(workspace.speakers) < processes:  # MFA shares work out by speaker.
            options.append("--single_speaker")
        workspace.run("train", model.absolute(), *options)


class Mfa:
    def __init__(self, model: Path) -> None:
        self.model = model.absolute()
        try:
            with zipfile.ZipFile(model) as archive:
                name = next(n for n in archive.namelist() if n.endswith("meta.json"))
                self.phones = set(json.loads(archive.read(name))["phones"])
        except (zipfile.BadZipFile, StopIteration, KeyError):
            raise UserError(f"{model} is not an acoustic model of MFA 2 or 3; name one") from None

    def __call__(
        self, requests: Sequence[Request], lexicon: dict[str, Pronunciation]
    ) -> Iterator[Alignment | None]:
        if not requests:
            return
        with tempfile.TemporaryDirectory(prefix="stpt-mfa-") as folder:
            workspace = _Workspace(folder, requests, self._in_own_phones(lexicon))
            workspace.run("align", self.model, "grids", "--num_jobs", 1, "--no_use_mp")
            # It exits with 0 even when it has skipped utterances.
            for name in workspace.names:
                path = Path(folder, "grids", f"{name}.TextGrid")
                yield read_textgrid(path) if path.exists() else None

    def _in_own_phones(self, lexicon: dict[str, Pronunciation]) -> dict[str, Pronunciation]:
        """The model may lack stress marks, or a rare stress of some vowel."""
        nearest = {without_stress(phone): phone for phone in sorted(self.phones, reverse=True)}
        used = {phone for spoken in lexicon.values() for phone in spoken}
        own = {p: p if p in self.phones else nearest.get(without_stress(p), p) for p in used}
        if len(strangers := sorted(set(own.values()) - self.phones)) > len(used) / 2:
            raise UserError(
                f"{self.model} does not know the lexicon's phones {some(strangers)}; "
                "use a model with the same phone set, or leave out --mfa_model to train one"
            )
        return {word: tuple(map(own.__getitem__, spoken)) for word, spoken in lexicon.items()}
