"""`stpt translate` and `stpt transcribe`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from stpt.cli.arguments import Args, Commands, add_overrides, command, positive
from stpt.core.errors import UserError
from stpt.core.files import write_lines

if TYPE_CHECKING:
    from stpt.decode.speech2text import Result

_SUFFIXES = {"text": "txt", "json": "json", "srt": "srt", "vtt": "vtt"}


def register(commands: Commands) -> None:
    for name, run in (("translate", translate), ("transcribe", transcribe)):
        parser = command(commands, name, run)
        parser.add_argument("model", help="a folder such as exp/packed, or a Hugging Face name")
        parser.add_argument("audio", type=Path, nargs="+", help="audio or video files")
        parser.add_argument("--lang", help="the language to write, if the model has several")
        parser.add_argument("--format", choices=_SUFFIXES, default="text")
        parser.add_argument("--out", type=Path, help="write a file for each input to this folder")
        parser.add_argument("--nbest", type=positive, default=1, help="alternatives, in JSON")
        parser.add_argument("--device", help="cpu or cuda; by default, a GPU if there is one")
        add_overrides(parser, "beam=10 pause_seconds=0.5")


def translate(args: Args) -> None:
    """Translate recordings of any length."""
    _run(args, transcribing=False)


def transcribe(args: Args) -> None:
    """Transcribe recordings of any length."""
    _run(args, transcribing=True)


def _run(args: Args, transcribing: bool) -> None:
    _check(args)

    from stpt import Speech2Text
    from stpt.core.settings import parse_overrides

    model = Speech2Text.from_pretrained(args.model, args.device, **parse_overrides(args.set))
    if args.nbest > model.search.config.beam:
        raise UserError(f"--nbest {args.nbest} needs as many beams; add --set beam={args.nbest}")
    language = args.lang or (model.vocabulary.source_language if transcribing else None)
    if args.nbest > 1 and language and model.vocabulary.is_transcribed(language):
        raise UserError("this model transcribes by CTC, which gives no alternatives; drop --nbest")
    for path, result in zip(args.audio, model.results(args.audio, language=language), strict=True):
        text = _format(result, path, args)
        if args.out:
            write_lines(_destination(path, args), [text])
        else:
            print(text, flush=True)


def _destination(audio: Path, args: Args) -> Path:
    return args.out / f"{audio.stem}.{_SUFFIXES[args.format]}"


def _check(args: Args) -> None:
    """Before the seconds that loading a model takes."""
    for path in args.audio:
        if not path.is_file():
            raise UserError(f"the audio file {path} does not exist; correct the path")
        if args.out and _destination(path, args).exists():
            raise UserError(f"{_destination(path, args)} exists; delete it, or change --out")
    if args.nbest > 1 and args.format != "json":
        raise UserError("only JSON holds alternatives; add --format json")
    if args.out and len({path.stem for path in args.audio}) < len(args.audio):
        raise UserError("two inputs have the same name, so their outputs would too; rename one")
    if not args.out and len(args.audio) > 1 and args.format in ("srt", "vtt"):
        raise UserError("each recording needs its own subtitle file; add --out FOLDER")


def _format(result: "Result", path: Path, args: Args) -> str:
    if args.format == "text":
        return result.text
    if args.format != "json":
        return result.subtitles(args.format)
    segments = [
        {
            "start": round(segment.start, 3),
            "end": round(segment.end, 3),
            **segment.nbest[0]._asdict(),
            "nbest": [alternative._asdict() for alternative in segment.nbest[: args.nbest]],
        }
        for segment in result.segments
    ]
    record = {"audio": str(path), "text": result.text, "score": result.score, "segments": segments}
    return json.dumps(record, ensure_ascii=False)
