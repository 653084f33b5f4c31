"""Runs a plan's variants through the recipe's own run.sh, so that each resumes and uses Slurm."""

import logging
import os
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from stpt.ablation.plan import DUMP, FIRST_STAGE, LAST_STAGE, STAGES, Plan
from stpt.errors import UserError, some
from stpt.process import available_cores

log = logging.getLogger(__name__)

_SCRIPT, _LOG = "./run.sh", "run.log"


def run_folder(root: Path, variant: str, seed: int) -> Path:
    return root / variant / f"seed{seed}"


def decoding_name(variant: str) -> str:
    """Variants that differ only in decoding share all their experiments."""
    return f"decode_{variant}"


class Runner:
    def __init__(self, plan: Plan, root: Path, extra: Sequence[str]) -> None:
        if not os.access(_SCRIPT, os.X_OK):
            raise UserError("there is no run.sh here; run this in a recipe's folder")
        self.plan, self.root, self.extra = plan, root, extra
        self.environment = dict(os.environ)
        self.stopping = threading.Event()

    def run(self, variants: Sequence[str], seeds: Sequence[int], at_once: int) -> None:
        """Also runs the variants whose stages these share. One failure does not stop the rest."""
        wanted = set(variants)
        for variant in reversed(self.plan.variants):
            if variant in wanted and (donor := self.plan.sharing(variant).donor):
                wanted.add(donor)
        ordered = [variant for variant in self.plan.variants if variant in wanted]
        for variant in ordered:
            self._check(variant)
        if self._call(self.plan.options_of() | {"stop_stage": str(FIRST_STAGE - 1)}).returncode:
            raise UserError("the data stages failed, as said above")
        self.environment.setdefault("OMP_NUM_THREADS", str(max(1, available_cores() // at_once)))
        runs: dict[tuple[str | None, int], Future[bool]] = {}
        with ThreadPoolExecutor(at_once) as pool:
            for variant in ordered:
                for seed in seeds:
                    donor_run = runs.get((self.plan.sharing(variant).donor, seed))
                    runs[variant, seed] = pool.submit(self._run_one, variant, seed, donor_run)
            try:
                failed = [f"{v} (seed {s})" for (v, s), run in runs.items() if not run.result()]
            finally:
                self.stopping.set()
        if failed:
            raise UserError(f"{some(failed)} did not finish; see {_LOG} under {self.root}")

    def _check(self, variant: str) -> None:
        """A mistake in the last variant should not wait for the first ones."""
        options = self.plan.options_of(variant) | {"stage": str(FIRST_STAGE), "dry_run": "true"}
        if self._call(options, subprocess.DEVNULL).returncode:
            raise UserError(f"the variant {variant} cannot run, as said above")

    def _run_one(self, variant: str, seed: int, donor_run: Future[bool] | None) -> bool:
        if (donor_run and not donor_run.result()) or self.stopping.is_set():
            return False
        folder, sharing = run_folder(self.root, variant, seed), self.plan.sharing(variant)
        folder.mkdir(parents=True, exist_ok=True)
        for link in filter(Path.is_symlink, folder.iterdir()):
            link.unlink()
        donor = run_folder(self.root, sharing.donor, seed) if sharing.donor else None
        for name, stage in STAGES.items():
            for shared in donor.glob(f"{name}_*") if donor and stage < sharing.first_stage else ():
                (folder / shared.name).symlink_to(shared.relative_to(folder, walk_up=True))
        options = {
            "stage": str(sharing.first_stage),
            "stop_stage": str(LAST_STAGE),
            "seed": str(seed),
            "expdir": str(folder),
            "inference_tag": decoding_name(variant),
        }
        log.info("%s, seed %d: from stage %d", variant, seed, sharing.first_stage)
        with (folder / _LOG).open("a") as file:
            options = self.plan.options_of(variant) | options
            return not self._call(options, file.fileno(), subprocess.STDOUT).returncode

    def _call(
        self, options: dict[str, str], stdout: int | None = None, stderr: int | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        options = {"dumpdir": str(self.root / DUMP), "expdir": str(self.root), **options}
        command = [_SCRIPT, *(f"--{key}={value}" for key, value in options.items()), *self.extra]
        return subprocess.run(command, stdout=stdout, stderr=stderr, env=self.environment)
