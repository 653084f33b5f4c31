"""Stages 5 to 11."""

import pkgutil
import signal
from pathlib import Path
from typing import TYPE_CHECKING

from stpt.cli.arguments import (
    Args,
    Commands,
    add_config,
    add_dump,
    add_jobs,
    command,
    jobs,
    natural,
    positive,
)

if TYPE_CHECKING:
    from stpt.decode.config import DecodeConfig


def register(commands: Commands) -> None:
    parser = command(commands, "train", train)
    parser.add_argument("folder", type=Path, metavar="EXPERIMENT")
    add_config(parser, required=True)
    add_dump(parser)
    for name in ("train", "valid", "unlabelled", "text_only"):
        parser.add_argument(f"--{name}", nargs="*", default=[], metavar="SET")
    parser.add_argument("--init", type=Path, nargs="*", default=[], help="models to start from")
    parser.add_argument("--ngpu", type=natural, default=0)
    parser.add_argument("--nproc", type=positive, default=1, help="processes, without a GPU")
    parser.add_argument("--num_nodes", type=positive, default=1, help="machines, each running this")
    parser.add_argument("--check", action="store_true", help="check everything; train nothing")

    parser = command(commands, "check-config", check_config)
    parser.add_argument("kind", choices=["train", "decode"])
    add_config(parser)

    parser = command(commands, "average", average)
    parser.add_argument("folder", type=Path, metavar="EXPERIMENT")

    parser = command(commands, "decode", decode)
    parser.add_argument("model", type=Path)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device", help="cpu or cuda; by default, a GPU if there is one")
    parser.add_argument("--lm", type=Path, help="a language model to fuse")
    add_config(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--audio", type=Path, help="stage 2's folder")
    source.add_argument("--text", type=Path, help="stage 3's folder: translate the transcripts")
    add_jobs(parser)

    parser = command(commands, "report", report)
    parser.add_argument("root", type=Path, metavar="EXPDIR")
    parser.add_argument("decodings", type=Path, nargs="*", metavar="DECODE_DIR")
    parser.add_argument("--data", type=Path, default="data", help="the data directories' parent")
    parser.add_argument("--dump", type=Path, help="also sum up what stages 2 to 4 left out")
    parser.add_argument("--examples", type=natural, default=0, help="outputs to print")
    parser.add_argument("--as_written", action="store_true", help="WER without normalisation")

    parser = command(commands, "pack", pack)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--lm", type=Path, help="a language model to include")
    add_config(parser)


def train(args: Args) -> None:
    """Stages 5 to 8: train a model, or resume its training."""
    from stpt.train.stopping import STOP_SIGNALS

    # Held until the launcher is ready for them: importing it takes seconds.
    signal.pthread_sigmask(signal.SIG_BLOCK, () if args.check else STOP_SIGNALS)

    from stpt.train import launch
    from stpt.train.config import TrainConfig
    from stpt.train.job import TrainingJob

    given = {name: getattr(args, name) for name in TrainingJob.model_fields if name != "config"}
    config = TrainConfig.load(args.config, args.set).with_pretrained_shapes()
    job = TrainingJob(config=config, **given)
    if args.check:
        launch.Experiment(job)
    else:
        launch.train(job, args.ngpu, args.nproc, args.num_nodes)


def check_config(args: Args) -> None:
    """Check a configuration, and print it with every default filled in."""
    import yaml

    kinds = {"train": "stpt.train.config:TrainConfig", "decode": "stpt.decode.config:DecodeConfig"}
    config = pkgutil.resolve_name(kinds[args.kind]).load(args.config, args.set)
    print(yaml.safe_dump(config.to_dict(), sort_keys=False), end="")


def average(args: Args) -> None:
    """Average an experiment's snapshots into EXPERIMENT/model."""
    from stpt.train import averaging

    averaging.average(args.folder)


def _model_and_settings(args: Args) -> tuple[Path, "DecodeConfig"]:
    """Without --config, the settings start from the model's own."""
    from stpt.decode.config import DecodeConfig
    from stpt.storage.model_folder import Description, find_model

    model = find_model(args.model)
    defaults = {} if args.config else Description.read(model).decode
    return model, DecodeConfig.load(args.config, args.set, defaults)


def decode(args: Args) -> None:
    """Stage 9: decode sets."""
    from stpt.decode.stage import SetDecoder

    decoder = SetDecoder(*_model_and_settings(args), args.device, args.lm)
    for folder in dict.fromkeys(args.sets):
        decoder.decode_set(folder, args.audio or args.text, args.out, jobs(args), bool(args.text))


def report(args: Args) -> None:
    """Stage 10: score decoded sets; write RESULTS.md, results.json and report.html."""
    from stpt.score.results import score_decodings, write_results

    scored = score_decodings(args.decodings, args.data, not args.as_written)
    print(*write_results(args.root, args.data, args.dump), sep="\n")
    if args.examples and scored:
        translated = [each for each in scored if each.is_translation]
        print(*(translated or scored)[-1].sample(args.examples), sep="\n")


def pack(args: Args) -> None:
    """Stage 11: write a model and its decoding settings to one relocatable folder."""
    from stpt.decode.packed_model import pack_model

    pack_model(*_model_and_settings(args), args.out, args.lm)
