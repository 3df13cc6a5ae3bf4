"""Compiles and exports the models for CUDA, four ways each. It needs no card.

usage: build.py FOLDER [--arch sm_90] [--models NAME...] [--sides peer offload]
"""

import argparse
import functools
import json
from collections.abc import Callable
from pathlib import Path

import byoblas.tvm
import models
import tvm
from quantized_linear import QuantizedLinear
from tvm import relax
from tvm.relax.backend.cuda import pipeline
from tvm.relax.backend.cuda.cublas import partition_for_cublas
from tvm.support import nvcc

_Made = tuple[tvm.IRModule, models.Shapes]


def _quantized_llama(side: str) -> _Made:
    linear = functools.partial(QuantizedLinear, dtype="float16", is_fused=side == "peer")
    return models.decoder(models.LLAMA_1B, linear=linear)


def _imported(name: str, _side: str) -> _Made:
    import imported  # Only these need PyTorch and transformers.

    return imported.load(name)


# What makes a model for a side. With bounds on symbolic sizes TVM plans its memory ahead, which its
# CUDA graphs need.
MODELS: dict[str, tuple[Callable[[str], _Made], dict[str, int]]] = {
    "llama": (lambda _: models.decoder(models.LLAMA_1B), {"n": 1024, "past": 1023}),
    "llama_q4": (_quantized_llama, {"n": 1024, "past": 1023}),
    "bert": (lambda _: models.encoder(models.BERT_BASE), {"batch": 16, "n": 512}),
    **{
        name: (functools.partial(_imported, name), {}) for name in ("distilbert", "gpt2", "smollm2")
    },
}


def _for_cublas(mod: tvm.IRModule) -> tvm.IRModule:
    """The library is an ordinary one, for any runtime. Only its codegen comes from `install`."""
    byoblas.tvm.install()
    return relax.transform.RunCodegen()(partition_for_cublas(mod))


SIDES: dict[str, Callable[[tvm.IRModule], tvm.IRModule]] = {
    "peer": _for_cublas,
    "offload": byoblas.tvm.offload,
}


def _bounded(mod: tvm.IRModule, bounds: dict[str, int]) -> tvm.IRModule:
    attrs = {
        "tir_var_upper_bound": bounds,
        "relax.rewrite_cuda_graph.capture_symbolic_vars": ["batch", "n"],
    }
    return tvm.IRModule({name: f.with_attrs(attrs) for name, f in mod.functions_items()})


def _export(mod: tvm.IRModule, target: tvm.target.Target, stem: Path) -> None:
    """TVM's default pipeline for the target, with its slow first half run only once."""
    first = pipeline.library_dispatch_passes(target) + pipeline.legalize_passes(target)
    second = pipeline.dataflow_lower_passes(target) + pipeline.finalize_passes(target)
    with target:
        # Without this pass, TVM would transpose every weight at every call.
        mod = tvm.transform.Sequential([relax.transform.FuseTransposeMatmul(), *first])(mod)
    for graphs in (False, True):
        with target, tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": graphs}):
            built = tvm.compile(mod, target, relax_pipeline=tvm.transform.Sequential(second))
        built.export_library(f"{stem}{'_graphs' if graphs else ''}.so")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    arguments = parser.parse_args()
    if tvm.get_global_func("ffi.Module.create.cuda", allow_missing=True) is None:
        parser.error("TVM found no libcuda.so.1, and would export CUDA source; see docs/tvm.md")

    compile_once = functools.cache(lambda code: nvcc.compile_cuda(code, "fatbin", compiler="nvcc"))
    tvm.register_global_func("tvm_callback_cuda_compile", compile_once, override=True)
    limits = {"max_threads_per_block": 1024, "max_shared_memory_per_block": 49152}
    target = tvm.target.Target({"kind": "cuda", "arch": arguments.arch, **limits}, host="llvm")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.models:
        make, bounds = MODELS[name]
        for side in arguments.sides:
            print(name, side, flush=True)
            mod, shapes = make(side)
            (arguments.folder / f"{name}.json").write_text(json.dumps(shapes))
            # MLC-LLM uses no cuBLAS with 4 bits, so neither does that peer.
            prepare = SIDES[side] if (name, side) != ("llama_q4", "peer") else lambda mod: mod
            _export(prepare(_bounded(mod, bounds)), target, arguments.folder / f"{name}_{side}")


if __name__ == "__main__":
    main()
