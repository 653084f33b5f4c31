import io
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile
import toy
from rapidfuzz.distance import Levenshtein
from recipe_runner import Recipe, short

from stpt.core.recipes import ROOT
from stpt.corpora.grammar import distinct_pairs

ENGLISH = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
GERMAN = ["null", "eins", "zwei", "drei", "vier", "fünf", "sechs", "sieben", "acht", "neun"]


def test_the_tutorial(shared, tmp_path):
    (tmp_path / "corpus").mkdir()
    rows, talk, spoken = ["Spoken digits;;;", "File;Speaker;Transcript;Translation"], [], []
    with tarfile.open(shared / "data/fsdd/recordings.tar") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            name, content = Path(member.name).name, archive.extractfile(member).read()
            digit, speaker, take = Path(name).stem.split("_")
            if 5 <= int(take) < 20:
                (tmp_path / "corpus" / name).write_bytes(content)
                rows.append(f"{name};{speaker};{ENGLISH[int(digit)]};{GERMAN[int(digit)]}")
            elif take == "0":
                talk += [soundfile.read(io.BytesIO(content))[0], np.zeros(8000)]
                spoken.append(GERMAN[int(digit)])
    (tmp_path / "corpus/recordings.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    soundfile.write(tmp_path / "talk.mp3", np.concatenate(talk), 8000)

    commands = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "capture_output": True}
    done = subprocess.run(["bash", "-ec", "\n".join(commands)], **options, text=True)
    assert done.returncode == 0, done.stderr
    cues = [cue.plaintext for cue in pysubs2.load(tmp_path / "talk.srt")]
    assert Levenshtein.distance(cues, spoken) < 0.65 * len(spoken)  # Guessing gives 0.9.
    assert "<audio" in (tmp_path / "digits/exp/report.html").read_text()


def write_table(folder, columns):
    folder.mkdir()
    rows = [["audio", *columns]]
    for number, pair in enumerate(distinct_pairs(12, seed=0)):
        soundfile.write(folder / f"{number}.wav", toy.speak(pair[0]), 16000)
        rows.append([f"{number}.wav", *pair[-len(columns) :]])
    (folder / "table.tsv").write_text("\n".join(map("\t".join, rows)))
    return folder / "table.tsv"


def test_without_transcripts_and_from_a_packed_model(trained, tmp_path):
    options = ["--manifest", write_table(tmp_path / "corpus", ["translation"]), "--tgt_lang", "de"]
    recipe = Recipe("custom/s2t1", tmp_path / "recipe", *short("finetune"))
    recipe.run(*options, "--stop_stage", 3)
    planned = recipe.run("--stage", 4, "--dry_run", "true").stdout
    assert planned.count("stpt train") == 1 and "exp/finetune_de" in planned

    recipe.run("--init_model", trained)
    vocabularies = [path / "vocabulary.json" for path in (trained, recipe.folder / "exp/packed")]
    assert vocabularies[0].read_text() == vocabularies[1].read_text()
    assert "| BLEU" in (recipe.folder / "exp/packed/README.md").read_text()


@pytest.mark.parametrize("method", ["stpt", "stemm"])
def test_another_spoken_language_with_extra_audio_and_text(tmp_path, method):
    """The alignments stand ready as CTM, one phone for each letter."""
    table = write_table(tmp_path / "corpus", ["transcript", "translation"])
    (tmp_path / "ctm").mkdir()
    lines = [
        f"{number} 1 {0.01 * place:.2f} 0.01 {letter}"
        for number, (text, _) in enumerate(distinct_pairs(12, seed=0))
        for place, letter in enumerate(filter(str.isalpha, text.lower()))
    ]
    (tmp_path / "ctm/phones.ctm").write_text("\n".join(lines))
    for language, side in zip(
        ("nl", "de"), zip(*distinct_pairs(40, seed=1), strict=True), strict=True
    ):
        (tmp_path / f"news.{language}").write_text("\n".join(side))
    options = ["--manifest", table, "--src_lang", "nl", "--tgt_lang", "de", "--nj", 1]
    options += ["--unlabelled_audio", table.parent, "--extra_text", tmp_path / "news"]
    options += ["--aligner", "kaldi", "--alignments", tmp_path / "ctm"]
    options += [*short("text", "pretrain", "finetune"), "--inference_args", "max_tokens=5"]
    recipe = Recipe(f"custom/{method}1", tmp_path / "recipe", *options)
    recipe.run()
    assert recipe.results()[0]["experiment"] == "finetune_nl_de"
