"""How tests are declared."""

load("@rules_cc//cc:defs.bzl", "cc_test")

# Tests compile several times faster without optimisation, and spend their time in the library.
TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

def byoblas_test(name, deps = [], copts = [], **kwargs):
    """A GoogleTest binary. Tag it `gpu` if it needs a card, and list it in //tests:gpu_bundle."""
    cc_test(name = name, copts = TEST_COPTS + copts, deps = deps + ["@gtest"], **kwargs)

_PYTEST = """cat >$@ <<'END'
#!/bin/sh
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="{path}" {env}
exec {python} -m pytest -q -c /dev/null --rootdir=. -p no:cacheprovider \\
  --basetemp="$$TEST_TMPDIR/pytest" $${{XML_OUTPUT_FILE:+--junitxml="$$XML_OUTPUT_FILE"}} \\
  {files} "$$@"
END
"""

def byoblas_pytest(name, srcs, data = [], imports = ["contrib/python/site"], env = {}, pytorch = False, extra = None, tags = [], **kwargs):
    """Runs pytest from the root of the runfiles, with the packages of third_party/python.txt.

    One tagged `gpu` runs with the machine's own python3 (3.12, with pytest and the
    frameworks that it tests) and our copy of apache-tvm-ffi. List it in //tests:gpu_bundle.

    Args:
      name: the test.
      srcs: the files named *_test.py are collected; they may import the others.
      data: what the tests read or load, such as //contrib/python:package.
      imports: folders for PYTHONPATH, from the root.
      env: variables to set, in the bundle too.
      pytorch: run with the packages of third_party/pytorch.lock instead, which have no TVM. List
        such a test in //tests:framework_tests.
      extra: add the packages of third_party/EXTRA.txt. Such a test is listed there too.
      tags: as for any test.
      **kwargs: passed to the sh_test.
    """
    if pytorch or extra:
        tags = tags + ["manual"]  # So that `bazel test //...` downloads neither.
    if "gpu" in tags:
        python, packages = "python3", ["@tvm_ffi//:python"]
        imports = imports + ["external/tvm_ffi/site"]
        kwargs["env_inherit"] = ["PATH", "LD_LIBRARY_PATH"]
    elif pytorch:
        python, packages = "external/pytorch/python.sh", ["@pytorch//:python.sh", "@tvm_ffi//:python"]
        imports = imports + ["external/tvm_ffi/site"]
    else:
        python, packages = "external/python/python.sh", ["@python//:python.sh"]
    if extra:
        python, packages = "external/%s/with.sh %s" % (extra, python), packages + ["@%s//:with.sh" % extra]
    native.genrule(
        name = name + "_script",
        testonly = True,
        outs = [name + ".sh"],
        cmd = _PYTEST.format(
            env = " ".join(['%s="%s"' % pair for pair in env.items()]),
            files = " ".join([native.package_name() + "/" + src for src in srcs if src.endswith("_test.py")]),
            path = ":".join(["$$PWD/" + folder for folder in imports]),
            python = python,
        ),
    )
    native.sh_test(name = name, srcs = [name + ".sh"], data = srcs + data + packages, tags = tags, **kwargs)
