"""End-to-end speech translation and recognition."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stpt.decode.speech2text import Speech2Text

__all__ = ["Speech2Text"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands without a model do not wait for torch.
    if name == "Speech2Text":
        from stpt.decode.speech2text import Speech2Text

        return Speech2Text
    raise AttributeError(f"module 'stpt' has no attribute {name!r}")
