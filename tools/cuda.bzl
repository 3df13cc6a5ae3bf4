"""Device code as an embedded fatbin, with no link against any CUDA library."""

_TARGETS = [
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
]

_COMMAND = """set -- $(OUTS)
$$(readlink -f $(execpath {nvcc})) -ccbin g++ -std=c++20 -O3 --expt-relaxed-constexpr -fatbin \
  {targets} -I{root} $(execpath {src}) -o $$1
{{
  echo 'extern "C" {{ alignas(16) extern const unsigned char {name}[] ='
  od -An -v -to1 $$1 | sed 's/ /\\\\/g; s/.*/"&"/'
  echo "; extern const unsigned long {name}_size = $$(stat -c %s $$1); }}"
}} > $$2
"""

def cuda_fatbin(name, src, hdrs = [], **kwargs):
    """Defines `extern "C"` `const unsigned char NAME[]` and `const size_t NAME_size`.

    Args:
      name: the library, and the symbol that holds the image.
      src: a .cu file of `extern "C"` kernels.
      hdrs: the project's headers that it includes.
      **kwargs: passed to the cc_library.
    """
    nvcc = Label("@cuda//:bin/nvcc")
    native.genrule(
        name = name + "_source",
        srcs = [src] + hdrs,
        outs = [name + ".fatbin", name + ".cc"],
        tools = [nvcc],
        cmd = _COMMAND.format(
            name = name,
            nvcc = nvcc,
            root = Label("//:BUILD.bazel").workspace_root or ".",
            src = src,
            targets = " ".join(_TARGETS),
        ),
    )
    native.cc_library(name = name, srcs = [name + ".cc"], **kwargs)
