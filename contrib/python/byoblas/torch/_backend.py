"""The back end of torch.compile: Inductor, with a pass that gives byoblas the matmuls."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files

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
        if objection := _objection_to_rows(result):
            return f"{objection} Inductor keeps all."
    dense = (x for x in inputs if type(x) in (torch.Tensor, torch.nn.Parameter) and x.is_cpu)
    if any(x.layout == torch.strided and is_misaligned(x) for x in dense):
        return (
            "A tensor is off its alignment, so Inductor keeps all. Clone weights that map a file."
        )
    return ""


def _objection_to_rows(result: torch.Tensor) -> str:
    """With many rows we call a vendor's GEMMs, as Inductor does, and its fusion is as good as ours.
    On the CPU its GEMMs are several times better in bf16, for which it has instructions."""
    if result.is_nested:
        return "The rows are those of a nested tensor."
    is_slow_with_many = result.is_cpu and result.dtype == torch.bfloat16
    most = 8 if is_slow_with_many else 16 if result.is_cpu else 1024
    rows = math.prod(result.shape[:-1])
    if isinstance(rows, torch.SymInt):
        if is_slow_with_many:
            return f"The rows are dynamic, and past {most} the CPU would be slower in bf16."
        # The call that is being compiled decides. A guard would cost compilations, and Dynamo
        # refuses one that narrows a size that was marked as dynamic.
        rows = int(rows.node.hint or 0)
    return f"With {rows} rows, past {most}, there is nothing to gain." if rows > most else ""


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
