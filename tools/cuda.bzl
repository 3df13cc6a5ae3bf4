"""Device code as an embedded fatbin, with no link against any CUDA library."""

load("@present_cards//:cards.bzl", "PRESENT_CARDS")
load("@rules_cc//cc:defs.bzl", "cc_library")

# The cards that get machine code, each with the PTX that it is assembled from. Machine code also
# serves the later cards of its generation, except for Orin, where NVIDIA does not promise that.
_PTX_OF_CARD = {70: "70", 75: "70", 80: "80", 87: "80", 90: "90", 100: "90", 120: "90"}
_ORIN = 87

# What the driver compiles for any other card.
_PORTABLE_PTX = "90"

_MERGE = """images=()
for part in $(SRCS); do
  target=$${{part%.*}} kind=$${{part##*.}}
  images+=("--image3=kind=$${{kind/cubin/elf}},sm=$${{target##*_}},file=$$part")
done
$(execpath {fatbinary}) --create=$@ -64 --compress-mode=speed "$${{images[@]}}"
"""

# Bazel does not see that the object depends on a file of .incbin's, so the source holds its hash.
_EMBED = """set -- $(OUTS)
cp $(execpath {name}_image) $$1
cat >$$2 <<END
/* $$(sha256sum <$$1) */
.section .rodata.{name}, "a"
.globl {name}, {name}_size
.balign 16
{name}: .incbin "$$1"
1: .balign 8
{name}_size: .quad 1b - {name}
.section .note.GNU-stack, ""
END
"""

def _serves(built, card):
    return built == card or (built // 10 == card // 10 and built < card and _ORIN not in (built, card))

def cuda_fatbin(name, src, hdrs = [], least_card = 70, hopper = "90", portable = True, **kwargs):
    """Defines `extern "C"` `const unsigned char NAME[]` and `const size_t NAME_size`.

    Args:
      name: the library, and the symbol that holds the image. NAME.fatbin is the image itself.
      src: a .cu file of `extern "C"` kernels.
      hdrs: the headers that it includes, other than CUDA's.
      least_card: the oldest architecture that it is written for.
      hopper: "90a" to give Hopper code that no other card gets.
      portable: False if no later card than Hopper can run it.
      **kwargs: passed to the cc_library.
    """
    nvcc, ptxas, fatbinary = [Label("@nvcc//:" + tool) for tool in ["nvcc", "ptxas", "fatbinary"]]
    ptx_of = {card: ptx for card, ptx in (_PTX_OF_CARD | {90: hopper}).items() if card >= least_card and (portable or card <= 90)}
    fallback = [_PORTABLE_PTX] if portable else []
    ptx = {version: "%s_compute_%s.ptx" % (name, version) for version in ptx_of.values() + fallback}
    for version, file in ptx.items():
        native.genrule(
            name = file.removesuffix(".ptx"),
            srcs = [src] + hdrs,
            outs = [file],
            tags = ["manual"],
            tools = [nvcc],
            cmd = "$(execpath {}) -std=c++20 -O3 --expt-relaxed-constexpr -ptx -arch=compute_{} -I{} $(execpath {}) -o $@"
                .format(nvcc, version, Label("//:BUILD.bazel").workspace_root or ".", src),
        )
    cubins = {}
    for card, version in ptx_of.items():
        target = "sm_%s" % (hopper if card == 90 else card)
        cubins[card] = "%s_%s.cubin" % (name, target)
        native.genrule(
            name = "%s_%s" % (name, target),
            srcs = [ptx[version]],
            outs = [cubins[card]],
            tags = ["manual"],
            tools = [ptxas],
            # Launch bounds are written for Hopper. A smaller multiprocessor only holds fewer blocks.
            cmd = "$(execpath {}) -m64 -arch={} $< -o $@".format(ptxas, target) +
                  (" --disable-warnings" if card in [75, 87, 120] else ""),
        )

    present = {}
    for card in PRESENT_CARDS:
        serving = [cubin for built, cubin in cubins.items() if _serves(built, card)]
        present |= {part: True for part in serving[-1:] or [ptx[version] for version in fallback]}
    native.genrule(
        name = name + "_image",
        srcs = select({
            Label("//tools:cards_as_ampere"): [ptx[ptx_of[80]]] if 80 in ptx_of else [],
            Label("//tools:cards_as_turing"): [ptx[ptx_of[75]]] if 75 in ptx_of else [],
            Label("//tools:cards_present"): present.keys(),
            "//conditions:default": cubins.values() + [ptx[version] for version in fallback],
        }),
        outs = [name + ".image"],
        tags = ["manual"],
        tools = [fatbinary],
        cmd = _MERGE.format(fatbinary = fatbinary),
    )

    # As a tool, the image is compiled once for all configurations, the sanitizers' among them.
    native.genrule(
        name = name + "_source",
        outs = [name + ".fatbin", name + ".S"],
        tools = [name + "_image"],
        cmd = _EMBED.format(name = name),
        visibility = ["//tests:__subpackages__"],
    )
    cc_library(name = name, srcs = [name + ".S"], textual_hdrs = [name + ".fatbin"], **kwargs)
