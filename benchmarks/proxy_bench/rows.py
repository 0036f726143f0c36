"""One line of the table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    result: str
    target: str = ""
    holds: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "yes", False: "**no**", None: ""}[self.holds]
        return f"| {self.measure} | {self.result} | {self.target} | {verdict} |"


def ratio(measure: str, ours: float, theirs: float, unit: str, of: str, most: float) -> Row:
    def shown(value: float) -> str:
        return f"{value:,.0f} {unit}" if value >= 10 else f"{value:.2f} {unit}"

    result = f"{shown(ours)}, which is {ours / theirs:.3g}× {of} ({shown(theirs)})"
    return Row(measure, result, f"at most {most:,g}×", ours / theirs <= most)
