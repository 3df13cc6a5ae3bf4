"""Keeps the constants of norms and activations constant under `dynamic=True`.

Dynamo then makes an input of every Python float that it reads, such as a norm's epsilon or
`math.pi`, and no formula could be recognised. Other floats stay inputs, so that one that does
change causes no compilation.
"""

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_float, has_free_unbacked_symbols

_FUNCTIONS = {"sqrt", "rsqrt", "erf", "tanh"}


def fix_constants(graph: fx.Graph) -> None:
    """Replaces, under a guard, each float in an operation whose result such a function reads."""
    for node in graph.nodes:
        readers = {getattr(user.target, "__name__", user.target) for user in node.users}
        if readers & _FUNCTIONS and isinstance(node.meta.get("example_value"), torch.Tensor):
            node.args = fx.map_arg(node.args, _fixed)


def _fixed(node: fx.Node) -> fx.Node | float:
    value = node.meta.get("example_value")
    if not isinstance(value, torch.SymFloat) or has_free_unbacked_symbols(value):
        return node
    # One that depends on a size, such as attention's scale, would fix that size too.
    has_size = any(symbol.is_integer for symbol in value.node.expr.free_symbols)
    return node if has_size else float(guard_float(value))
