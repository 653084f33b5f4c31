import os
import re
import signal
import subprocess
import sys
import time

import pytest
import toy
from recipe_runner import Recipe, short
from slurm_cluster import start_cluster, wait_until

from stpt.core.recipes import ROOT
from stpt.storage.history import read_history

SIZES = "--train 10 --dev 2 --test 3 --unlabelled 2 --text_only 200"
needs_cluster = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("slurm")) as running:
        yield running


def runner(folder, environment, *arguments):
    command = [sys.executable, ROOT / "utils/slurm.py", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, env=os.environ | environment, **pipes)


def finish(process):
    output = process.communicate(timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def test_a_dry_run_prints_the_submissions(tmp_path):
    cuda_cmd = "slurm.py --partition gpu --account lab --mem 9G --time 4:00:00 --gpu_type a100"
    recipe = Recipe("must_c/stemm1", tmp_path, cmd_backend="slurm", cuda_cmd=cuda_cmd)
    printed = recipe.run("--dry_run", "true", "--num_nodes", "2", "--nj", "3").stdout
    training = next(line for line in printed.splitlines() if "finetune_de/train.log" in line)
    flags = "--account lab --time 4:00:00 --mem 9G --nodes 2 --gres=gpu:8 --gres=gpu:a100:8"
    assert flags in training and "--partition gpu" in training and "--array=1-3" in printed
    assert not {"data", "dump", "exp"} & {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("conf", "words"), [("command sbatch", "no rule for --qos"), ("\noptoin qos=* x", "own.conf:2")]
)
def test_mistakes_in_slurm_conf_are_named(tmp_path, conf, words):
    (tmp_path / "own.conf").write_text(conf)
    arguments = ["--config", "own.conf", "--qos", "high", "x.log", "true"]
    toy.assert_refused(finish(runner(tmp_path, {}, *arguments)), words)


@needs_cluster
def test_an_array_and_its_failure(cluster, tmp_path):
    script = 'echo "in JOB $1"; exit $((JOB == 2 ? 7 : 0))'
    arguments = ["JOB=1:3", "a 5% log/x.JOB.log", "bash", "-c", script, "-", "$(id) 'x'"]
    done = finish(runner(tmp_path, cluster.environment, *arguments))
    assert (done.returncode, done.stderr.splitlines()[0]) == (7, "in 2 $(id) 'x'")
    toy.assert_refused(done, "1 of 3 jobs", "x.2.log")
    refused = finish(runner(tmp_path, cluster.environment, "--partition", "none", "x.log", "true"))
    toy.assert_refused(refused, "partition")


@needs_cluster
def test_ctrl_c_cancels_the_job(cluster, tmp_path):
    process = runner(tmp_path, cluster.environment, "JOB=1:3", "x.JOB.log", "sleep", "300")
    wait_until(cluster.jobs)
    process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 130
    wait_until(lambda: not cluster.jobs(), 60)


@needs_cluster
def test_a_chain_trains_on_two_nodes_and_survives_pre_emption(cluster, tmp_path):
    options = ["--local_data_opts", SIZES, "--inference_args", "max_tokens=8", "--nj", 2]
    options += ["--text_config", "", "--finetune_config", "", "--nproc", 1, "--num_nodes", 2]
    options += short("pretrain", settings="max_updates=80 valid_every=80 runtime.log_every=1")
    recipe = Recipe("mini/stpt1", tmp_path, *options, **cluster.environment)
    recipe.run("--stop_stage", 2)
    queued = recipe.run("--stage", 3, "--chain", "true").stdout
    job = re.search(r"job (\d+): exp/pretrain_de/train.log", queued)[1]

    experiment = tmp_path / "exp/pretrain_de"
    wait_until(lambda: read_history(experiment), 300)
    assert "NodeList=n[1-2]" in cluster("scontrol", "show", "job", job)
    cluster("scancel", "--signal=USR1", job)
    wait_until(lambda: job in cluster.jobs("--states=PENDING"))
    time.sleep(5)  # Slurm revokes the credential of a job that restarts in the second it ended.
    cluster("scontrol", "update", f"JobId={job}", "StartTime=now")  # Or it waits two minutes.
    wait_until(lambda: not cluster.jobs(), 400)

    log = (experiment / "train.log").read_text()
    assert "Traceback" not in log
    assert "2 × (cpu" in log and re.search(r"resuming at update [1-7]?\d\n", log)
    updates = [
        record["update"] for record in read_history(experiment) if record["phase"] == "train"
    ]
    assert updates == list(range(1, 81))
    assert recipe.results()[0]["utterances"] == 3 and (tmp_path / "exp/packed/model.json").exists()
