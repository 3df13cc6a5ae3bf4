"""The launcher of MLC-LLM's command line, on a stand-in that has only what it relies on."""

import os
import subprocess
import sys
from pathlib import Path

PIPELINE = """
import tvm
tvm.relax.register_pipeline("mlc_llm")(lambda level: tvm.transform.Sequential([], level))
"""

MAIN = """
import sys
import mlc_llm.compiler_pass
from programs import graphs_of, program
from tvm import relax

mod = relax.get_pipeline("mlc_llm", level=0)(program(relax.op.matmul, x1=[2, 4], x2=[4, 4]))
print(sys.argv[1:], len(graphs_of(mod)))
"""


def test_compiling_offloads_before_the_pipeline(tmp_path):
    (tmp_path / "mlc_llm").mkdir()
    for name, text in (("__init__", ""), ("compiler_pass", PIPELINE), ("__main__", MAIN)):
        (tmp_path / "mlc_llm" / f"{name}.py").write_text(text)
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parent), os.environ["PYTHONPATH"]])
    command = [sys.executable, "-m", "byoblas.tvm.mlc", "compile", "model"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.stdout == "['compile', 'model'] 1\n", done.stderr
    assert "byoblas runs 1 of 1 matmul, in 1 call" in done.stderr
