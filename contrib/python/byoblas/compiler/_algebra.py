"""Polynomials in a tensor, in which the many spellings of one function come out the same."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

# The powers of the atoms in one term. An atom is `INPUT`, a `Mean`, a `Function`, or any other
# hashable that stands for a tensor.
Monomial = frozenset[tuple[Hashable, int]]

INPUT = "x"
_MAX_TERMS = 16


class NotPolynomial(Exception):
    """The expression is beyond what can be written here, and so is nothing that we know."""


@dataclass(frozen=True)
class Mean:
    """Of a power of the input, over its last axis."""

    power: int


@dataclass(frozen=True)
class Function:
    name: str
    argument: "Polynomial"


@dataclass(frozen=True)
class Polynomial:
    terms: frozenset[tuple[Monomial, float]]

    def __add__(self, other: "Polynomial | float") -> "Polynomial":
        return _collect([*self.terms, *_lift(other).terms])

    def __sub__(self, other: "Polynomial | float") -> "Polynomial":
        return self + _lift(other) * -1

    def __mul__(self, other: "Polynomial | float") -> "Polynomial":
        return _collect(
            (frozenset((Counter(dict(a)) + Counter(dict(b))).items()), c * d)
            for a, c in self.terms
            for b, d in _lift(other).terms
        )

    def atoms(self) -> set[Hashable]:
        return {name for monomial, _ in self.terms for name, _ in monomial}

    def constant_term(self) -> float:
        return dict(self.terms).get(frozenset(), 0.0)

    def function(self) -> Function | None:
        """The one function that occurs in it, if there is just one."""
        functions = [name for name in self.atoms() if isinstance(name, Function)]
        return functions[0] if len(functions) == 1 else None

    def is_close(self, other: "Polynomial", tolerance: float) -> bool:
        """Whether they have the same terms, with coefficients that differ by at most that share."""
        ours, theirs = self.function(), other.function()
        renamed: dict[Hashable, Hashable] = {}
        if ours and theirs and ours.name == theirs.name:
            if not ours.argument.is_close(theirs.argument, tolerance):
                return False
            renamed[ours] = theirs
        a = {frozenset((renamed.get(x, x), n) for x, n in term): c for term, c in self.terms}
        b = dict(other.terms)
        return a.keys() == b.keys() and all(math.isclose(a[x], b[x], rel_tol=tolerance) for x in a)


def constant(value: float) -> Polynomial:
    return _collect([(frozenset(), value)])


def atom(name: Hashable) -> Polynomial:
    return _collect([(frozenset({(name, 1)}), 1.0)])


def apply(name: str, argument: Polynomial) -> Polynomial:
    return atom(Function(name, argument))


def mean(p: Polynomial) -> Polynomial:
    """Over the last axis. Means are constant along it, and so can be taken out."""
    if not all(name == INPUT or isinstance(name, Mean) for name in p.atoms()):
        raise NotPolynomial
    total = constant(0)
    for monomial, coefficient in p.terms:
        powers = dict(monomial)
        exponent = powers.pop(INPUT, 0)
        rest = _collect([(frozenset(powers.items()), coefficient)])
        total += rest * atom(Mean(exponent)) if exponent else rest
    return total


def variance(p: Polynomial) -> Polynomial:
    return mean(p * p) - mean(p) * mean(p)


def reciprocal(p: Polynomial) -> Polynomial:
    if p.terms and not p.atoms():
        return constant(1 / p.constant_term())
    function = p.function()
    if function and function.name == "sqrt" and p == atom(function):
        return apply("rsqrt", function.argument)
    if function and function.name == "exp" and p == atom(function) + 1:
        return apply("sigmoid", function.argument * -1)
    raise NotPolynomial


def power(p: Polynomial, exponent: Polynomial) -> Polynomial:
    match None if exponent.atoms() else exponent.constant_term():
        case 2:
            return p * p
        case 3:
            return p * p * p
        case -1:
            return reciprocal(p)
        case 0.5:
            return apply("sqrt", p)
        case -0.5:
            return apply("rsqrt", p)
    raise NotPolynomial


def _lift(value: Polynomial | float) -> Polynomial:
    return value if isinstance(value, Polynomial) else constant(value)


def _collect(terms: Iterable[tuple[Monomial, float]]) -> Polynomial:
    parts: dict[Monomial, list[float]] = defaultdict(list)
    for monomial, coefficient in terms:
        # Sums of such numbers cannot overflow. NaN fails the comparison too.
        if not abs(coefficient) < 1e300:
            raise NotPolynomial
        parts[monomial].append(coefficient)
    if len(parts) > _MAX_TERMS:
        raise NotPolynomial
    # An exact sum does not depend on the order in which a set gave its terms.
    sums = ((monomial, math.fsum(part)) for monomial, part in parts.items())
    return Polynomial(frozenset(term for term in sums if term[1] != 0))
