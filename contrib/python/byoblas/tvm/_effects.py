"""What a Relax function does besides passing values on: which calls write, and to which weights."""

from collections.abc import Iterator

from tvm import ir, relax

from ._relax import is_constant, operator_of

# Functions with one of these attributes belong to another back end, or to TVM's own fusion.
CLAIMED = ("Codegen", "Composite", "Primitive")

# Operators that Relax calls pure, although they write to their arguments.
_IN_PLACE = ("relax.call_tir_inplace", "relax.call_inplace_packed")
# Operators that Relax calls pure, although they may keep state, such as a KV cache, and rely on the
# order of the calls.
_OPAQUE = ("relax.call_pure_packed", "relax.call_dps_packed", "relax.call_py_func")

# Operators whose result may be their argument's memory.
_VIEWS = (
    "relax.reshape",
    "relax.flatten",
    "relax.squeeze",
    "relax.expand_dims",
    "relax.memory.view",
    "relax.memory.ensure_zero_offset",
)


def _may_write(value: ir.Expr) -> bool:
    if not isinstance(value, ir.Call):
        return False
    name = operator_of(value)
    return name is None or name in _IN_PLACE or not value.op.get_attr("FPurity")


def is_movable(binding: relax.Binding) -> bool:
    """Whether only the flow of data ties it to its place."""
    value = binding.value
    defines_sizes = isinstance(binding, relax.MatchCast) or ir.is_prim_expr(binding.var)
    if defines_sizes or isinstance(value, relax.If):
        return False
    return not _may_write(value) and operator_of(value) not in _OPAQUE


def bindings_of(value: ir.Expr) -> Iterator[relax.Binding]:
    """The bindings of a function or an `If`, nested ones included."""
    sequences = [value.body] if isinstance(value, relax.Function) else []
    if isinstance(value, relax.If):
        sequences = [value.true_branch, value.false_branch]
    for block in (block for sequence in sequences for block in sequence.blocks):
        for binding in block.bindings:
            yield from bindings_of(binding.value)
            yield binding


def find_weights(function: relax.Function) -> tuple[set[ir.Var], set[ir.Var]]:
    """The variables that name the model's parameters, and those that the function may write to."""
    # A path of tuple indices tells which variables are the same tensor, or a tuple that holds it.
    first = int(function.attrs.get("num_input", len(function.params)))
    paths: dict[ir.Var, tuple[int, ...]] = {
        var: (index,) for index, var in enumerate(function.params) if index >= first
    }
    viewed: dict[ir.Var, list[ir.Var]] = {}
    targets: list[ir.Var] = []
    for index, binding in enumerate(bindings_of(function), len(function.params)):
        var, value = binding.var, binding.value
        if isinstance(value, relax.TupleGetItem) and value.tuple_value in paths:
            paths[var] = (*paths[value.tuple_value], value.index)
        elif value in paths:
            paths[var] = paths[value]
        elif is_constant(value):
            paths[var] = (index,)
        elif _may_write(value):
            targets.extend(relax.analysis.free_vars(value))
        elif operator_of(value) in (None, *_VIEWS):
            viewed[var] = list(relax.analysis.free_vars(value))

    touched = set()
    while targets:
        target = targets.pop()
        targets += viewed.pop(target, [])
        touched.add(paths.get(target))
    written = {
        var
        for var, path in paths.items()
        if any(path[: n + 1] in touched for n in range(len(path)))
    }
    return set(paths), written
