"""The options of `run.sh` that decide what its stages work on. `stages.sh` describes each."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from stpt.core.settings import Section

TRAINING_STAGES = {"bitext": 5, "text": 5, "pretrain": 6, "finetune": 7, "lm": 8}
"""By the name that their options and their folders start with."""
DECODING, SCORING, PACKING = 9, 10, 11


class Options(Section):
    """The script also passes those that only it uses."""

    model_config = ConfigDict(extra="allow")

    stage: int
    stop_stage: int
    skip_data_prep: bool
    skip_train: bool
    skip_eval: bool
    chain: bool
    dry_run: bool
    cmd_backend: str

    train_set: str
    finetune_set: str
    valid_set: str
    test_sets: str
    text_test_sets: str
    unlabelled_sets: str
    text_only_sets: str
    src_lang: str
    tgt_lang: str
    feats_type: str
    require_transcripts: bool

    method: str
    token_type: str
    nbpe: int
    asr_nbpe: int
    aligner: str
    alignments: str

    inference_config: str
    inference_args: str
    seed: str
    init_model: str
    init_vocabulary: bool
    analyze: bool

    tag: str
    inference_tag: str
    dumpdir: Path
    expdir: Path

    @classmethod
    def _read_other_key(cls, key: str, value: Any) -> dict[str, Any]:
        return {key: value}

    @property
    def languages(self) -> list[str]:
        return list(dict.fromkeys(self.tgt_lang.split()))

    @property
    def stages(self) -> list[int]:
        """Those to run."""
        skipped = [self.skip_data_prep] * 4 + [self.skip_train] * 4 + [self.skip_eval] * 3
        return [
            n
            for n, skip in enumerate(skipped, 1)
            if self.stage <= n <= self.stop_stage and not skip
        ]

    def sets(self, names: str) -> tuple[str, ...]:
        """`{src}` stands for the spoken language, and `{lang}` for each written one."""
        patterns = names.replace("{src}", self.src_lang).split()
        expanded = (each.replace("{lang}", lang) for each in patterns for lang in self.languages)
        return tuple(dict.fromkeys(expanded))

    def training(self, name: str) -> tuple[str, str]:
        """That stage's configuration, and its overrides."""
        seed = f" seed={self.seed}" if self.seed else ""
        return getattr(self, f"{name}_config"), getattr(self, f"{name}_args") + seed
