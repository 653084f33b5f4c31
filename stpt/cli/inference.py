"""`stpt translate` and `stpt transcribe`."""

import json
from pathlib import Path

from stpt.cli.arguments import Args, Commands, command, positive


def register(commands: Commands) -> None:
    for name, run in (("translate", translate), ("transcribe", transcribe)):
        parser = command(commands, name, run)
        parser.add_argument("model", help="a packed model, such as exp/packed")
        parser.add_argument("audio", type=Path, nargs="+")
        parser.add_argument("--lang", help="the language to write, if the model has several")
        parser.add_argument("--beam", type=positive)
        parser.add_argument("--device", help="cpu or cuda; by default, a GPU if there is one")
        parser.add_argument("--format", choices=["text", "json"], default="text")


def translate(args: Args) -> None:
    """Translate audio files: one line for each."""
    _run(args, transcribing=False)


def transcribe(args: Args) -> None:
    """Transcribe audio files: one line for each."""
    _run(args, transcribing=True)


def _run(args: Args, transcribing: bool) -> None:
    from stpt import Speech2Text

    settings = {"beam": args.beam} if args.beam else {}
    model = Speech2Text.from_pretrained(args.model, args.device, **settings)
    language = args.lang or (model.vocabulary.source_language if transcribing else None)
    for path, result in zip(args.audio, model.batch(args.audio, language=language), strict=True):
        if args.format == "json":
            record = {"audio": str(path), "text": result.text, "score": result.score}
            print(json.dumps(record, ensure_ascii=False))
        else:
            print(result.text)
