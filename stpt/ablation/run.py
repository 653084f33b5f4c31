"""The folder of one variant and seed."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from stpt.ablation.plan import Plan
from stpt.ablation.sharing import Sharing
from stpt.core.errors import UserError
from stpt.core.files import read_json, write_json
from stpt.pipeline.graph import Graph
from stpt.pipeline.options import TRAINING_STAGES

_RECORD = "options.json"


@dataclass(frozen=True)
class Run:
    plan: Plan
    root: Path
    variant: str
    seed: int

    @classmethod
    def finished(cls, plan: Plan, root: Path, variant: str) -> list[Self]:
        """Those whose options are still the plan's."""
        seeds = (path.parent.name[4:] for path in root.glob(f"{variant}/seed*/{_RECORD}"))
        runs = [cls(plan, root, variant, n) for n in sorted(map(int, filter(str.isdigit, seeds)))]
        wanted = {"options": plan.options_of(variant), "finished": True}
        return [run for run in runs if run._recorded() == wanted]

    @property
    def folder(self) -> Path:
        return self.root / self.variant / f"seed{self.seed}"

    @property
    def decoding(self) -> str:
        """Variants that differ only in decoding share all their experiments."""
        return f"{self.variant}.decode"

    def experiments(self) -> list[Path]:
        return [
            folder for name in TRAINING_STAGES for folder in sorted(self.folder.glob(f"{name}_*"))
        ]

    def record(self, finished: bool) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        options = self.plan.options_of(self.variant)
        write_json(self.folder / _RECORD, {"options": options, "finished": finished})

    def _recorded(self) -> dict[str, Any]:
        return read_json(self.folder / _RECORD) if (self.folder / _RECORD).exists() else {}

    def refuse_leftovers(self, graph: Graph, sharing: Sharing) -> None:
        """Experiments of an earlier plan, for stages that the variant no longer trains."""
        own = {each.folder.name for each in graph.trainings if each.number >= sharing.first_stage}
        for folder in self.experiments():
            if not folder.is_symlink() and folder.name not in own:
                raise UserError(
                    f"the plan has changed, and {self.variant} no longer trains {folder}; "
                    "move or delete that folder"
                )

    def link_shared_stages(self, graph: Graph, sharing: Sharing) -> None:
        for link in filter(Path.is_symlink, self.experiments()):
            link.unlink()
        for training in graph.trainings:
            if sharing.donor and training.number < sharing.first_stage:
                shared = replace(self, variant=sharing.donor).folder / training.folder.name
                (self.folder / shared.name).symlink_to(
                    shared.relative_to(self.folder, walk_up=True)
                )
