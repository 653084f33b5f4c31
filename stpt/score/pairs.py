"""Pairs each hypothesis with its reference."""

from pathlib import Path

from stpt.core.errors import UserError, some
from stpt.core.files import read_parallel, read_table
from stpt.core.unicode import tidy
from stpt.text.moses import as_written


def read_pairs(reference: Path, hypothesis: Path, plain: bool) -> tuple[list[str], list[str]]:
    """Matches `id text` files by id, and `plain` ones by line."""
    if plain:
        rows = list(read_parallel(reference, hypothesis))
        return [tidy(row[0]) for row in rows], [tidy(row[1]) for row in rows]
    try:
        references, hypotheses = match_by_id(read_table(reference), reference, hypothesis)
    except UserError as error:
        raise UserError(f"{error} (for files without ids, use --plain)") from None
    return list(as_written(reference, references)), hypotheses


def match_by_id(
    references: dict[str, str], origin: Path, hypothesis: Path
) -> tuple[list[str], list[str]]:
    hypotheses = read_table(hypothesis)
    if missing := [key for key in references if key not in hypotheses]:
        raise UserError(f"{hypothesis} has no line for {some(missing)}; decode all of {origin}")
    if strangers := [key for key in hypotheses if key not in references]:
        raise UserError(f"{origin} has no line for {some(strangers)} of {hypothesis}; add them")
    return [tidy(text) for text in references.values()], [tidy(hypotheses[k]) for k in references]
