"""The short card that a model folder gets if it has none."""

from traintender.core.names import printable
from traintender.domain.runs import Metrics, Unit
from traintender.formats.checkpoints.packing import HashedFile, PackedFolder, PackedModel

CARD = "README.md"
_WEIGHTS = (".safetensors", ".bin")


def with_card(packed: PackedModel, run: str, unit: Unit | None, step: int | None, results: Metrics) -> PackedModel:
    """The model with a card, if it is a folder that has none.

    The card holds nothing but what the manifest does, and no time, so that it comes out the same when it is restored.
    """
    if not isinstance(packed, PackedFolder) or CARD.lower() in map(str.lower, packed.files):
        return packed
    position = "" if step is None else f" at {'epoch' if unit == 'epoch' else 'step'} {step}"
    lines = [f"# {printable(run)}", "", f"The model of the training run `{printable(run)}`{position}."]
    values = {name: "not finite" if value is None else f"{value:.6g}" for name, value in results.items()}
    lines += _table("Metric", "Value", values)
    lines += _table(
        "Weights", "SHA-256", {name: one.sha256 for name, one in packed.files.items() if name.endswith(_WEIGHTS)}
    )
    return PackedFolder({**packed.files, CARD: HashedFile.holding("\n".join([*lines, ""]).encode())})


def _table(left: str, right: str, rows: dict[str, str]) -> list[str]:
    cells = [(printable(name).replace("|", r"\|"), value) for name, value in sorted(rows.items())]
    return (
        ["", f"| {left} | {right} |", "|---|---|", *(f"| `{name}` | {value} |" for name, value in cells)]
        if rows
        else []
    )
