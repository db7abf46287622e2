"""What is known of each condition of a theorem."""

from typing import Any, Literal, NamedTuple


class Verdict(NamedTuple):
    """A certified condition holds by construction, with any `constant`. A refuted one has a
    `witness`. A search that finds nothing leaves it unknown."""

    status: Literal["certified", "refuted", "unknown"]
    reason: str
    constant: float | None = None
    witness: Any = None


def certified(reason: str, constant: Any = None) -> Verdict:
    return Verdict("certified", reason, None if constant is None else float(constant))


def refuted(reason: str, witness: Any) -> Verdict:
    return Verdict("refuted", reason, witness=witness)


UNKNOWN = Verdict("unknown", "nothing in its construction shows it, and no search refuted it")


class Conditions(dict[int, Verdict]):
    """Verdicts by the paper's number for each condition. Number 0 is the form of the process."""

    def __init__(self, names: dict[int, str], verdicts: dict[int, Verdict]) -> None:
        super().__init__({number: verdicts.get(number, UNKNOWN) for number in names})
        self.names = names

    @property
    def holds(self) -> bool:
        """Whether every condition is certified."""
        return all(verdict.status == "certified" for verdict in self.values())

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        lines = ["All conditions are certified." if self.holds else "NOT all are certified."]
        for number, (status, reason, constant, witness) in self.items():
            value = "" if constant is None else f" (constant {constant:.4g})"
            value += "" if witness is None else f" (witness: {witness})"
            lines.append(f"{number:2}. {self.names[number]}: {status}; {reason}{value}.")
        return "\n".join(lines)
