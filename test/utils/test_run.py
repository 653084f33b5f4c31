import subprocess
import sys

import toy

from stpt.core.recipes import ROOT


def run(folder, *arguments):
    command = [sys.executable, ROOT / "utils/run.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_an_array_substitutes_its_number_and_nothing_else(tmp_path):
    done = run(tmp_path, "--mem", "1G", "JOB=2:4", "log/x.JOB.log", "echo", "a.JOB", "JOBS $(id);")
    assert done.returncode == 0
    outputs = [(tmp_path / f"log/x.{job}.log").read_text().splitlines()[-1] for job in (2, 3, 4)]
    assert outputs == [f"a.{job} JOBS $(id);" for job in (2, 3, 4)]


def test_a_failure_shows_the_right_log(tmp_path):
    done = run(
        tmp_path, "JOB=1:3", "x.JOB.log", "bash", "-c", "echo in JOB; exit $((JOB == 2 ? 7 : 0))"
    )
    assert done.returncode == 7
    assert done.stderr.splitlines()[0] == "in 2"
    toy.assert_refused(done, "1 of 3 jobs", "x.2.log")
    toy.assert_refused(run(tmp_path, "y.log", "no-such-program"), "cannot run no-such-program")


def test_max_jobs_run(tmp_path):
    script = "mkdir busy && sleep 0.1 && rmdir busy"
    assert not run(
        tmp_path, "--max-jobs-run", "1", "J=1:3", "J.log", "bash", "-c", script
    ).returncode
