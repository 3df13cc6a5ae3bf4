"""The back end of torch.compile: Inductor, with a pass that gives byoblas the matmuls."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx.experimental.symbolic_shapes import guard_bool

from byoblas import compiler

from ._floats import fix_constants
from ._grouped_heads import fold_grouped_heads
from ._operators import is_misaligned
from ._rewrite import rewrite

_PASS = "post_grad_custom_pre_pass"


class _Offload(CustomGraphPass):  # type: ignore[misc, unused-ignore]
    """Runs after the application's own passes for that place, if it has any."""

    def __init__(self, leave_out: Sequence[str], earlier: Any) -> None:
        self._leave_out = leave_out
        self._earlier = earlier if isinstance(earlier, list | tuple) else [earlier] * bool(earlier)

    def __call__(self, graph: fx.Graph) -> None:
        for run in self._earlier:
            run(graph)
        rewrite(graph, self._leave_out)

    def uuid(self) -> Any:
        """What Inductor's caches know the pass by. None turns them off."""
        theirs = [run.uuid() if isinstance(run, CustomGraphPass) else None for run in self._earlier]
        sources = tuple(sorted(map(str, Path(__file__).parents[1].rglob("*.py"))))
        return None if None in theirs else (get_hash_for_files(sources), self._leave_out, *theirs)


class _Backend:
    """`torch.compile(model, backend="byoblas")`. Its `mode` and `options` are Inductor's, and the
    option `leave_out` names modules, with the shell's wildcards, whose matmuls Inductor keeps."""

    __name__ = "byoblas"

    def __call__(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        options = dict(options or {})
        leave_out = compiler.patterns_of(options.pop("leave_out", ()))
        # It checks the options as `backend="inductor"` does, and turns the mode into more.
        inductor = torch._TorchCompileInductorWrapper(mode, options, None)
        # Inductor's C++ wrapper crashes on an operator that takes text and returns a list.
        wraps_in_cpp = inductor.config.get("cpp_wrapper", torch._inductor.config.cpp_wrapper)
        if wraps_in_cpp or objection_to(module, inputs):
            return inductor(module, inputs)
        earlier = inductor.config.get(_PASS, getattr(torch._inductor.config, _PASS))
        return compile_graph(
            module, inputs, inductor.config | {_PASS: _Offload(leave_out, earlier)}
        )

    def reset(self) -> None:
        """`torch.compiler.reset` calls this."""
        torch._TorchCompileInductorWrapper("reduce-overhead", None, None).reset()


backend = _Backend()


def objection_to(module: fx.GraphModule, inputs: Sequence[Any]) -> str:
    """Why Inductor keeps all of this graph of Dynamo's; empty if it need not."""
    operations = [node for node in module.graph.nodes if node.op not in ("placeholder", "get_attr")]
    if any(getattr(node.meta.get("example_value"), "grad_fn", None) for node in operations):
        return "A gradient is needed, so Inductor keeps all. Call it under torch.no_grad()."
    layers = (n for n in operations if getattr(n.target, "__name__", "") in ("linear", "addmm"))
    for result in (layer.meta["example_value"] for layer in layers):
        if (rows := _rows_of(result)) > (most := _most_rows(result)):
            return f"With {rows} rows, past {most}, there is nothing to gain. Inductor keeps all."
    dense = (x for x in inputs if type(x) in (torch.Tensor, torch.nn.Parameter) and x.is_cpu)
    if any(x.layout == torch.strided and is_misaligned(x) for x in dense):
        return (
            "A tensor is off its alignment, so Inductor keeps all. Clone weights that map a file."
        )
    return ""


def _most_rows(result: torch.Tensor) -> int:
    """Beyond this we call a vendor's GEMMs, as Inductor does, and its fusion is as good as ours. On
    the CPU its GEMMs are also better, above all with the instructions for bf16."""
    if not result.is_cpu:
        return 1024
    return 8 if result.dtype == torch.bfloat16 else 16


def _rows_of(result: torch.Tensor) -> int:
    """On a card, those of the call that is being compiled. On the CPU, where we would be several
    times slower with many, a call on the other side of the limit is worth another compilation."""
    rows = math.prod(result.shape[:-1])
    if not isinstance(rows, torch.SymInt):
        return rows
    if result.is_cpu and rows.node.hint is not None:
        # Dynamo refuses a guard that narrows a range of `mark_dynamic`'s.
        if (bound := rows.node.shape_env.bound_sympy(rows.node.expr).upper).is_Integer:
            return int(bound)
        guard_bool(rows <= _most_rows(result))
    return int(rows.node.hint or 0)


def compile_graph(
    module: fx.GraphModule, inputs: Sequence[Any], config: dict[str, Any], **more: Any
) -> Any:
    from torch._inductor.compile_fx import compile_fx
    from torch._inductor.decomposition import select_decomp_table

    # To align a matmul, Inductor would copy its operands, and so cut it off from its neighbours.
    config = {"shape_padding": False} | config
    fix_constants(module.graph)
    fold_grouped_heads(module.graph)
    module.recompile()
    with torch._inductor.config.patch(config):
        decompositions = dict(select_decomp_table())
    # Under max-autotune, Inductor would spell a product of one row as a sum before we see it.
    decompose = decompositions[torch.ops.aten.mm.default]
    decompositions[torch.ops.aten.mm.default] = torch._inductor.config.patch(
        coordinate_descent_tuning=False
    )(decompose)
    return compile_fx(module, inputs, config_patches=config, decompositions=decompositions, **more)
