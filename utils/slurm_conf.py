"""Reads `conf/slurm.conf`, which maps a runner's options to sbatch's, as in Kaldi and ESPnet."""

import shlex
import sys
from pathlib import Path
from string import Template
from typing import NoReturn


def fail(message: str) -> NoReturn:
    sys.exit(f"stpt: error: {message}")


class SlurmConf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.command = ["sbatch"]
        self.defaults: dict[str, str] = {}
        self.rules: dict[str, dict[str, list[str]]] = {}
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            fail(f"cannot read {path} ({error}); copy egs2/TEMPLATE/conf/slurm.conf there")
        for number, line in enumerate(lines, 1):
            try:
                self._add(shlex.split(line, comments=True))
            except ValueError:
                fail(f"{path}:{number}: write `command ...`, `default k=v` or `option k=v FLAGS`")

    def _add(self, words: list[str]) -> None:
        if not words:
            return
        kind, setting, *flags = words
        if kind == "command":
            self.command = [setting, *flags]
            return
        name, value = setting.split("=", 1)
        if kind == "option":
            self.rules.setdefault(name.replace("-", "_"), {})[value] = flags
        elif kind == "default":
            self.defaults[name.replace("-", "_")] = value
        else:
            raise ValueError(kind)

    def sbatch(self, options: dict[str, str]) -> list[str]:
        """Flags come in the file's order, so a later rule overrides an earlier one. In them,
        `$0` is the option's value and `$name` is another option's."""
        options = self.defaults | options
        words = list(self.command)
        for name in sorted(options.keys() - self.rules.keys()):
            fail(f"{self.path} has no rule for --{name}; add a line `option {name}=* FLAGS`")
        for name, rules in self.rules.items():
            if (value := options.get(name)) is None:
                continue
            if (flags := rules.get(value, rules.get("*"))) is None:
                fail(f"{self.path} has no rule for --{name} {value}; add `option {name}=* FLAGS`")
            words += [
                Template(flag.replace("$0", f"${{{name}}}")).safe_substitute(options)
                for flag in flags
            ]
        return words
