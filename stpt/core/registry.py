"""Finds the class that a name in a configuration stands for."""

import os
import pkgutil
import sys
from importlib.metadata import entry_points
from typing import Any

from stpt.core.errors import UserError, suggest

PLUGINS_VARIABLE = "STPT_PLUGINS"
"""Lists the modules that a stored model may name although they are not installed."""


class Registry:
    """The classes of one kind. A name is a built-in one, that of an entry point in the group
    `stpt.KIND`, or `module:Class`. Nothing is imported until it is named."""

    def __init__(self, kind: str, /, **built_in: str) -> None:
        self.kind, self.built_in = kind, built_in

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self._installed()

    def names(self) -> list[str]:
        return list({**self.built_in, **self._installed()})

    def name_of(self, found: type) -> str:
        place = f"{found.__module__}:{found.__qualname__}"
        return next((name for name, own in self.built_in.items() if own == place), place)

    def find(self, name: str, base: type, stored: bool = False) -> Any:
        """A `stored` name comes from a model or an experiment, which anyone may have written."""
        place = self.built_in.get(name) or self._installed().get(name) or self._place(name, stored)
        try:
            found = pkgutil.resolve_name(place)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(
                f"cannot import {place} ({error}); install it, or add its folder to PYTHONPATH"
            ) from None
        if not (isinstance(found, type) and issubclass(found, base)):
            raise UserError(f"{place} must be a subclass of {base.__module__}.{base.__name__}")
        return found

    def _place(self, name: str, stored: bool) -> str:
        module, colon, _ = name.partition(":")
        if not colon:
            advice = suggest(name, self.names())
            raise UserError(f"'{name}' is not among the installed {self.kind}; {advice}")
        is_trusted = module in os.environ.get(PLUGINS_VARIABLE, "").split()
        is_trusted = is_trusted or name in self._installed().values() or _is_loaded(name)
        if stored and not is_trusted:
            raise UserError(
                f"{name} is not among the installed {self.kind}, and a stored model cannot "
                f"import code; install the package that has it, or if you trust it, set "
                f"{PLUGINS_VARIABLE}={module}"
            )
        return name

    def _installed(self) -> dict[str, str]:
        return {entry.name: entry.value for entry in entry_points(group=f"stpt.{self.kind}")}


def _is_loaded(place: str) -> bool:
    """Not by getattr, with which a lazy module would import another."""
    module, _, name = place.partition(":")
    return module in sys.modules and name in vars(sys.modules[module])
