"""The results of a run: a file with one JSON object on each line."""

import json
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

DTYPES = ("float16", "bfloat16")


@dataclass
class Case:
    """One problem and each contestant's time. A whole section's failure has no type or name."""

    section: str
    dtype: str
    name: str
    parameters: dict[str, int] = field(default_factory=dict)
    microseconds: dict[str, float] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def fastest(self, pattern: str) -> str | None:
        """The fastest contestant whose name matches, where `*` stands for anything."""
        names = [name for name in self.microseconds if fnmatchcase(name, pattern)]
        return min(names, key=self.microseconds.__getitem__, default=None)

    def ratio(self, numerator: str, denominator: str) -> float | None:
        """One contestant's time over another's, if both have one."""
        above, below = self.fastest(numerator), self.fastest(denominator)
        if above is None or below is None:
            return None
        return self.microseconds[above] / self.microseconds[below]


@dataclass
class Results:
    versions: dict[str, str]
    cases: list[Case]

    def section(self, name: str) -> list[Case]:
        return [case for case in self.cases if case.section == name]

    def failures(self, section: str | None = None) -> list[str]:
        return [
            " ".join(filter(None, (case.section, case.dtype, case.name))) + ": " + error
            for case in self.cases
            if section in (None, case.section)
            for error in case.errors
        ]


def append(path: Path, record: dict[str, Any]) -> None:
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(record, ensure_ascii=False), file=file)


def read(path: Path) -> Results:
    """Merges the lines that speak of the same case."""
    versions: dict[str, str] = {}
    cases: dict[tuple[str, str, str], Case] = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        record = json.loads(line)
        if "versions" in record:
            versions |= record["versions"]
            continue
        key = (record["section"], record.get("dtype", ""), record.get("case", ""))
        case = cases.setdefault(key, Case(*key))
        case.parameters |= record.get("parameters", {})
        case.microseconds |= record.get("microseconds", {})
        case.notes |= record.get("notes", {})
        if "error" in record:
            case.errors.append(record["error"])
    return Results(versions, list(cases.values()))
