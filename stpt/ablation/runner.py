"""Runs a plan's variants through the recipe's own run.sh, so that each resumes and uses Slurm."""

import logging
import os
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product
from pathlib import Path

from stpt.ablation.plan import DUMP, Plan
from stpt.ablation.run import Run
from stpt.ablation.sharing import FIRST_STAGE, Sharing, share_stages
from stpt.core.errors import UserError, some
from stpt.core.process import available_cores
from stpt.pipeline.graph import Graph
from stpt.pipeline.options import DECODING

log = logging.getLogger(__name__)

_SCRIPT, _LOG = "./run.sh", "run.log"


class Runner:
    def __init__(self, plan: Plan, root: Path, extra: Sequence[str]) -> None:
        if not os.access(_SCRIPT, os.X_OK):
            raise UserError("there is no run.sh here; run this in a recipe's folder")
        self.plan, self.root, self.extra = plan, root, extra
        self.environment = dict(os.environ)
        self.stopping = threading.Event()
        self.graphs: dict[str, Graph] = {}
        self.sharings: dict[str, Sharing] = {}

    def run(self, variants: Sequence[str], seeds: Sequence[int], at_once: int) -> None:
        """Also runs the variants whose stages these share. One failure does not stop the rest."""
        earlier = list(self.plan.variants)
        while earlier[-1] not in variants:
            earlier.pop()
        with ThreadPoolExecutor(available_cores()) as pool:
            self.graphs = dict(zip(earlier, pool.map(self._graph, earlier), strict=True))
        self.sharings, wanted = share_stages(self.graphs), set(variants)
        for variant in reversed(earlier):
            if variant in wanted and (donor := self.sharings[variant].donor):
                wanted.add(donor)
        ordered = [variant for variant in earlier if variant in wanted]
        for variant, seed in product(ordered, seeds):
            run = Run(self.plan, self.root, variant, seed)
            run.refuse_leftovers(self.graphs[variant], self.sharings[variant])
        self._prepare_data(ordered)
        self.environment["STPT_LOCAL_THREADS"] = str(max(1, available_cores() // at_once))
        runs: dict[tuple[str | None, int], Future[bool]] = {}
        with ThreadPoolExecutor(at_once) as pool:
            for variant in ordered:
                for seed in seeds:
                    donor_run = runs.get((self.sharings[variant].donor, seed))
                    runs[variant, seed] = pool.submit(self._run_one, variant, seed, donor_run)
            try:
                failed = [f"{v} (seed {s})" for (v, s), run in runs.items() if not run.result()]
            finally:
                self.stopping.set()
        if failed:
            raise UserError(f"{some(failed)} did not finish; see {_LOG} under {self.root}")

    def _graph(self, variant: str) -> Graph:
        """Planning checks it too, so a mistake in the last variant does not wait for the first."""
        options = self.plan.options_of(variant) | {
            "stop_stage": str(DECODING),
            "print_plan": "true",
        }
        if (done := self._call(options, subprocess.PIPE)).returncode:
            raise UserError(f"the variant {variant} cannot run, as said above")
        return Graph.model_validate_json(done.stdout)

    def _prepare_data(self, variants: Sequence[str]) -> None:
        """A variant may need a vocabulary or an alignment that the others do not."""
        distinct = {self.graphs[variant].preparation: variant for variant in variants}
        for number, variant in enumerate(distinct.values()):
            stages = {"stage": "3" if number else "1", "stop_stage": str(FIRST_STAGE - 1)}
            options = self.plan.options_of(variant) | stages
            if self._call(options, subprocess.DEVNULL if number else None).returncode:
                raise UserError("the data stages failed, as said above")

    def _run_one(self, variant: str, seed: int, donor_run: Future[bool] | None) -> bool:
        if (donor_run and not donor_run.result()) or self.stopping.is_set():
            return False
        run = Run(self.plan, self.root, variant, seed)
        first_stage = self.sharings[variant].first_stage
        run.record(finished=False)
        run.link_shared_stages(self.graphs[variant], self.sharings[variant])
        options = self.plan.options_of(variant) | {
            "stage": str(first_stage),
            "stop_stage": str(DECODING),
            "seed": str(seed),
            "expdir": str(run.folder),
            "inference_tag": run.decoding,
        }
        log.info("%s, seed %d: from stage %d", variant, seed, first_stage)
        with (run.folder / _LOG).open("a") as file:
            finished = not self._call(options, file.fileno(), subprocess.STDOUT).returncode
        run.record(finished)
        return finished

    def _call(
        self, options: dict[str, str], stdout: int | None = None, stderr: int | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        options = {"dumpdir": str(self.root / DUMP), "expdir": str(self.root), **options}
        command = [_SCRIPT, *(f"--{key}={value}" for key, value in options.items()), *self.extra]
        return subprocess.run(command, stdout=stdout, stderr=stderr, env=self.environment)
