"""Refuses a recipe that cannot finish, before its first stage runs."""

from pathlib import Path

from stpt.align.choose import check_aligner
from stpt.align.mfa import require_mfa
from stpt.core.errors import UserError, some
from stpt.core.outputs import read_stamp
from stpt.core.settings import split_words
from stpt.decode.config import DecodeConfig
from stpt.pipeline.graph import Graph, Training
from stpt.pipeline.options import DECODING, PACKING
from stpt.pipeline.planner import Planner
from stpt.storage.dump import alignment_dir, token_dir, transcript_dir
from stpt.storage.store import Store
from stpt.text.tokenizer import find_tokenizer


def check(planner: Planner, graph: Graph) -> None:
    options = planner.options
    if 3 in graph.stages:
        find_tokenizer(options.token_type)
        if options.init_vocabulary and not planner.given:
            raise UserError("--init_vocabulary needs --init_model")
    if 4 in graph.stages and graph.preparation.aligned:
        check_aligner(options.aligner, options.src_lang, bool(options.alignments))
        runs_here = options.cmd_backend == "local" and not options.dry_run
        is_done = all(
            alignment_dir(planner.text, name).exists() for name in graph.preparation.aligned
        )
        if options.aligner == "mfa" and runs_here and not is_done:
            require_mfa()
    for training in planner.configs:
        if training.number in graph.stages:
            _check_needs(planner, training)
    if DECODING in graph.stages:
        config = Path(options.inference_config) if options.inference_config else None
        DecodeConfig.load(config, split_words(options.inference_args))
    if graph.final is None and {DECODING, PACKING} & set(graph.stages):
        raise UserError("there is nothing to decode or pack; give --finetune_config")
    if (
        PACKING in graph.stages
        and planner.given
        and planner.given.resolve() == graph.packed.resolve()
    ):
        raise UserError(f"stage 11 would replace --init_model {planner.given}; add --tag NAME")
    if options.chain and options.cmd_backend != "slurm":
        raise UserError("--chain needs cmd_backend=slurm in cmd.sh")


def _check_needs(planner: Planner, training: Training) -> None:
    """Whether stages 2 to 4 make, or have made, what its objectives need."""
    options, config = planner.options, planner.configs[training]
    for name, objective in config.subtasks.active.items():
        where = f"{training.config}: subtasks.{name}"
        if "speech" in objective.needs and options.feats_type == "none":
            raise UserError(f"{where} needs speech; set --feats_type to raw or fbank")
        reads = (
            "source" in objective.uses and config.model.source_units != planner.method.source_units
        )
        if reads or ("alignment" in objective.uses and planner.method.source_units == "none"):
            raise UserError(
                f"{where} needs transcripts in {config.model.source_units}, which --method "
                f"{options.method} does not prepare; use --method {config.model.method}"
            )
    unaligned = [
        name
        for name in planner.aligned_sets(training)
        if not alignment_dir(training.text, name).exists() and _may_be_aligned(training.text, name)
    ]
    if unaligned and options.aligner == "none":
        raise UserError(f"{training.config} needs alignments; choose an --aligner other than none")
    if options.dry_run:
        return  # Its inputs need not exist yet.
    if unaligned and 4 not in options.stages:
        raise UserError(
            f"{training.config} needs {some(unaligned)} aligned; "
            "run the same command with --stage 2 --stop_stage 4 first"
        )
    units = config.transcript_units
    if units and 3 not in options.stages and not transcript_dir(training.text, units).exists():
        raise UserError(
            f"{training.config} needs the transcripts in {units}; "
            "run the same command with --stage 3 --stop_stage 3 first"
        )


def _may_be_aligned(text: Path, name: str) -> bool:
    """Unless stage 3 has found that the set has no transcripts, or no speech."""
    tokens = token_dir(text, name)
    return not tokens.exists() or bool(
        Store.exists(tokens / "source") and read_stamp(tokens, 3)["ids"]
    )
