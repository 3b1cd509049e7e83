"""Conditions on a case's features, such as `topk>1,page_size>1`."""

import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.features import BATCH_FIELDS, FIELDS, WORDS
from specdiff.cases.features.record import Value

V = TypeVar("V", bound=Value)

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_CLAUSE = re.compile(r"\s*(\w+)\s*(==?|!=|[<>]=?)\s*(-?\w[\w.-]*)\s*", re.ASCII)
_SPELLINGS = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp8": "fp8_e4m3",
    "float8_e4m3fn": "fp8_e4m3",
    "true": "1",
    "false": "0",
}


@dataclass(frozen=True)
class Clause:
    field: str
    comparison: str
    value: Value

    def allows(self, value: Value) -> bool:
        return _OPERATORS[self.comparison](value, self.value)

    def negated(self) -> "Clause":
        return Clause(self.field, _OPPOSITES[self.comparison], self.value)

    def __str__(self) -> str:
        return f"{self.field}{self.comparison}{self.value}"


@dataclass(frozen=True)
class Where:
    """Clauses that must all hold."""

    clauses: tuple[Clause, ...] = ()

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "Where":
        return Where(tuple(_parse_clause(part) for part in text.split(",") if part.strip()))

    def matches(self, case: Case) -> bool:
        for read, compare, value in self._tests:  # noqa: SIM110 A plan asks millions of times.
            if not compare(read(case), value):
                return False
        return True

    @cached_property
    def _tests(self) -> list[tuple[Callable[[Case], Value], Callable[[Any, Any], bool], Value]]:
        return [
            (
                FIELDS[c.field].derive or operator.attrgetter(c.field),
                _OPERATORS[c.comparison],
                c.value,
            )
            for c in self.clauses
        ]

    def allows(self, field: str, value: Value) -> bool:
        if field not in self._by_field:
            return True
        if (known := self._answers.get((field, value))) is None:
            clauses = self._by_field[field]
            known = self._answers[field, value] = all(c.allows(value) for c in clauses)
        return known

    def among(self, field: str, values: Sequence[V]) -> Sequence[V]:
        if field not in self._by_field:
            return values
        if (key := (field, tuple(values))) not in self._answers:
            self._answers[key] = [value for value in values if self.allows(field, value)]
        return self._answers[key]  # type: ignore[no-any-return]

    @cached_property
    def _answers(self) -> dict[object, Any]:
        """Remembered answers, since a generator asks the same in each of its many attempts."""
        return {}

    @cached_property
    def excludes_zero(self) -> frozenset[str]:
        """The fields that must be on. A count of ranks is off at 1."""
        numbers = (FIELDS[name] for name in self._by_field if name not in WORDS)
        return frozenset(field.name for field in numbers if not self.allows(field.name, field.off))

    @cached_property
    def of_settings(self) -> "Where":
        """The clauses that can be checked before the requests are drawn."""
        return self.without(BATCH_FIELDS)

    @property
    def contradictory(self) -> bool:
        return not all(
            any(self.allows(field, v) for v in WORDS.get(field) or self.values_near_bounds(field))
            for field in self._by_field
        )

    @cached_property
    def fields(self) -> frozenset[str]:
        """The fields that its clauses name."""
        return frozenset(clause.field for clause in self.clauses)

    @cached_property
    def _by_field(self) -> dict[str, list[Clause]]:
        return {field: [c for c in self.clauses if c.field == field] for field in self.fields}

    def values_near_bounds(self, field: str) -> list[int]:
        """Numbers to try when a field's usual values are all ruled out."""
        bounds = [c.value for c in self.clauses if c.field == field and isinstance(c.value, int)]
        near = {n for b in bounds for n in (max(b - 1, 0), b, b + 1, 2 * b, 1 << b.bit_length())}
        return sorted(n for n in near if n >= 0 and self.allows(field, n))

    def without(self, fields: Collection[str]) -> "Where":
        return Where(tuple(clause for clause in self.clauses if clause.field not in fields))

    def of(self, fields: Collection[str]) -> "Where":
        return Where(tuple(clause for clause in self.clauses if clause.field in fields))

    def __and__(self, other: "Where") -> "Where":
        return Where(self.clauses + other.clauses)

    def __str__(self) -> str:
        return ",".join(map(str, self.clauses))


def _parse_clause(text: str) -> Clause:
    if not (match := _CLAUSE.fullmatch(text)):
        raise UsageError(
            f"cannot read the condition {text.strip()!r}; write clauses like 'topk>1,page_size=16'"
            " (in quotes, or the shell takes the > for itself)"
        )
    field, comparison, word = match[1], match[2].replace("==", "="), match[3].lower()
    word = _SPELLINGS.get(word, word)
    if field not in FIELDS:
        raise unknown("field", field, FIELDS)
    if field not in WORDS:
        if not re.fullmatch(r"-?\d{1,18}", word):
            raise UsageError(f"{field} is compared with a whole number, not with {match[3]!r}")
        return Clause(field, comparison, int(word))
    if comparison not in ("=", "!="):
        raise UsageError(f"{field} has no order; compare it with = or !=")
    if field == "kv_dtype" and ("fp4" in word or word == "mxfp8"):
        raise UsageError(
            f"specdiff does not test block-scaled KV caches such as {word}, though SGLang may"
            " serve them; leave the cache's dtype out to test the rest"
        )
    if word not in WORDS[field]:
        raise unknown(field, word, WORDS[field])
    return Clause(field, comparison, word)
