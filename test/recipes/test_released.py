"""What the release 26f855a stored and documented still works."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import layouts
import pytest
import torch
import toy

from stpt import Speech2Text
from stpt.cli.main import build_parser
from stpt.core.files import read_lines
from stpt.core.recipes import ROOT
from stpt.storage.tensors import read_tensors
from stpt.train import launch
from stpt.train.config import TrainConfig
from stpt.train.job import TrainingJob
from stpt.train.progress import CHECKPOINT

RELEASE = "26f855a"
SMALL = "valid_every=2 optim.warmup=1 optim.schedule=inverse_sqrt runtime.threads=1"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its whole tree, from this repository's history."""
    folder = tmp_path_factory.mktemp("release")
    done = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if done.returncode:
        pytest.skip(f"needs a clone with the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="tar")
    return folder


def released(release):
    return os.environ | {"PYTHONPATH": str(release)}


def test_its_packed_model_gives_its_text(shared):
    folder = shared / "released" / RELEASE
    results = Speech2Text.from_pretrained(folder / "packed").batch(sorted(folder.glob("clips/*")))
    assert [result.text for result in results] == list(read_lines(folder / "translations.txt"))


def test_a_recipe_that_it_copied_and_half_trained_resumes_and_finishes(release, tmp_path):
    work = tmp_path / "work"
    toy.stpt("recipe", "new", "mini/stpt1", work, env=released(release), cwd=tmp_path, check=True)
    assert str(release) in (work / "path.sh").read_text()
    for name, items in (("train", layouts.prompts(20)), ("dev", layouts.prompts(3))):
        pairs = [(texts["en"], texts["fr"]) for _, texts in items]
        toy.write_set(work / "data" / name, pairs, [clip for clip, _ in items])
    (work / "local/data.sh").write_text("")
    options = [
        "--test_sets=dev",
        "--unlabelled_sets=",
        "--text_only_sets=",
        "--text_config=",
        "--nj=1",
        "--nproc=1",
        "--nbpe=120",
    ]
    options += ["--inference_args=max_tokens=5", f"--finetune_args={SMALL} max_updates=2"]
    joint = f"--pretrain_args={SMALL} subtasks.s2t.ctc=0.3 subtasks.ssl.min_seconds=0"

    def run(*more, **where):
        done = subprocess.run(
            [work / "run.sh", *options, *more], capture_output=True, text=True, **where
        )
        assert done.returncode == 0, done.stdout + done.stderr

    run("--stop_stage=6", f"{joint} max_updates=3", env=released(release))
    stamps = {path: path.read_text() for path in work.glob("dump/**/stamp.json")}

    # An upgrade puts the new files where the old ones were.
    (work / "path.sh").write_text((work / "path.sh").read_text().replace(str(release), str(ROOT)))
    run(f"{joint} max_updates=6")
    assert "resuming at update 3" in (work / "exp/pretrain_de/train.log").read_text()
    assert {path: path.read_text() for path in stamps} == stamps
    assert Speech2Text.from_pretrained(work / "exp/packed")(work / "data/dev/dev-000.wav").segments

    # Adam's moments and step count came over: it ends as a run that was never interrupted.
    with chdir(work):
        launch.train(
            TrainingJob.of_experiment(Path("exp/pretrain_de")).model_copy(
                update={"folder": tmp_path / "whole"}
            )
        )
    resumed, whole = (
        read_tensors(f / CHECKPOINT) for f in (work / "exp/pretrain_de", tmp_path / "whole")
    )
    torch.testing.assert_close(resumed, whole, rtol=1e-3, atol=1e-5)


_DUMP_CONFIGURATIONS = """
import json, pathlib, sys
from stpt.config.train import TrainConfig
paths = pathlib.Path(sys.argv[1]).glob("egs2/*/*/conf/**/train*.yaml")
loaded = {str(p): TrainConfig.load(p, defaults={"model": {"method": "s2t"}}) for p in paths}
print(json.dumps({path: config.model_dump(mode="json") for path, config in loaded.items()}))
"""


def test_its_configurations_and_every_key_that_it_had_mean_the_same(release):
    command = [sys.executable, "-c", _DUMP_CONFIGURATIONS, release]
    dumps = json.loads(subprocess.run(command, cwd=release, capture_output=True, check=True).stdout)
    assert len(dumps) > 70
    for path, every_key in dumps.items():
        as_written = TrainConfig.load(Path(path), defaults={"model": {"method": "s2t"}})
        assert TrainConfig.check(every_key, path).to_dict() == as_written.to_dict()


def code_of(release):
    """Each command in its docs, as words."""
    pages = [release / "README.md", *release.glob("docs/*.md"), *release.glob("egs2/**/README.md")]
    for page in pages:
        for block in re.findall(r"```bash\n(.*?)```", page.read_text(), re.DOTALL):
            for line in re.split(r"\n| && ", block.replace("\\\n", " ")):
                if "stpt " in line or "run.sh" in line:
                    yield page, shlex.split(line.partition(" > ")[0], comments=True)


def test_the_commands_in_its_docs_are_still_accepted(release):
    templates = "".join(
        (ROOT / f"egs2/TEMPLATE/{name}.sh").read_text() for name in ("stages", "custom")
    )
    options, seen = set(re.findall(r"^(\w+)=.*# ", templates, re.MULTILINE)), Counter()
    for page, words in code_of(release):
        if words[0] == "stpt":
            build_parser().parse_args([word for word in words[1:] if word != "[--json]"])
            seen["stpt"] += 1
        elif any(word.endswith("run.sh") for word in words):
            flags = {word[2:] for word in words if re.fullmatch(r"--\w+", word)}
            assert flags <= options, page
            seen["run.sh"] += 1
    assert min(seen["stpt"], seen["run.sh"]) > 20
