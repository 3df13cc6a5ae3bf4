"""Finds the functions whose memory TVM plans rightly only by luck, and which must stay as they are.

`StaticPlanBlockMemory` keeps one list of free storage for a whole function, and in two cases puts
storage there that no later temporary may use:

- It was first allocated in a branch of an `If`. On a path that skips the branch, it does not exist.
- It was given to `call_inplace_packed`, whose result still lives in it.

A function is spared if its temporaries happen to find other storage free. Offloading any part of it
takes temporaries away, and may take that storage with them.
"""

from collections.abc import Iterator

from tvm import ir, relax

from ._relax import operator_of

# Like the operators that have no attributes, these become one kernel, with no temporary inside.
_SINGLE_KERNELS = ("relax.call_dps_packed", "relax.call_tir", "relax.matmul", "relax.astype")


def is_planned_by_luck(function: relax.Function) -> bool:
    """Whether a temporary may be planned after such storage has come free."""
    return _Walk(function).meets_stray_storage(function.body)


class _Walk:
    """Goes through a function's bindings in the planner's order."""

    def __init__(self, function: relax.Function) -> None:
        self._parameters = set(function.params)
        self._temporaries = 0
        self._has_stray_storage = False

    def meets_stray_storage(self, sequence: relax.SeqExpr) -> bool:
        for value in _planned(sequence):
            if isinstance(value, relax.If):
                for branch in (value.true_branch, value.false_branch):
                    before = self._temporaries
                    if self.meets_stray_storage(branch):
                        return True
                    self._has_stray_storage |= self._temporaries > before
            elif operator_of(value) == "relax.call_inplace_packed":
                indices = map(int, value.attrs.inplace_indices)
                written = (value.args[1 + index] for index in indices if index >= 0)
                self._has_stray_storage |= not self._parameters.issuperset(written)
            elif self._has_stray_storage:
                return True
            else:
                self._temporaries += 1
        return False


def _planned(sequence: relax.SeqExpr) -> Iterator[ir.Expr]:
    """Its `If`s, and its calls that may have a temporary or give one, in order."""
    bindings = [binding for block in sequence.blocks for binding in block.bindings]
    results = set(relax.analysis.free_vars(sequence.body))  # The planner passes over these.
    for binding in reversed(bindings):
        if binding.var in results and isinstance(binding.value, ir.Var | relax.Tuple):
            results.update(relax.analysis.free_vars(binding.value))
    for binding in bindings:
        value = binding.value
        if isinstance(value, relax.If):
            yield value
        elif isinstance(value, ir.Call):
            is_single = value.attrs is None or operator_of(value) in _SINGLE_KERNELS
            if not (is_single and binding.var in results):
                yield value
