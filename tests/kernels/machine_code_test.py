"""Looks in our images for what ptxas is known to get wrong, as at CopyAsync in cp_async.cuh."""

import os
import re
import subprocess
from pathlib import Path

import pytest

TOOLS = Path("external/disassembler/bin").absolute()
IMAGES = sorted(Path("kernels").rglob("*.fatbin"))
WITH_COPIES = [image for image in IMAGES if image.parent.name in {"quantized", "small_batch"}]
HOPPER = [image for image in IMAGES if image.parent.name == "hopper"]


def dump(image, *flags):
    environment = {**os.environ, "NVDISASM_PATH": str(TOOLS)}
    return subprocess.check_output([TOOLS / "cuobjdump", *flags, image], env=environment, text=True)


def written_registers(kernel):
    """The uniform registers that some instruction of the kernel writes."""
    written = set()
    for opcode, first in re.findall(r"\*/\s+(?:@!?U?P\w+ )?([\w.]+) UR(\d+)", kernel):
        width = 4 if ".128" in opcode else 2 if re.search(r"\.64|\.WIDE", opcode) else 1
        written.update(range(int(first), int(first) + width))
    return written


def descriptors(kernel):
    return {int(first) for first in re.findall(r"LDGSTS.*desc\[UR(\d+)\]", kernel)}


def bad_descriptors(kernel):
    """A descriptor is an aligned pair of registers, both of which must have been written."""
    written = written_registers(kernel)
    return {r for r in descriptors(kernel) if r % 2 == 1 or not {r, r + 1} <= written}


@pytest.mark.parametrize("image", WITH_COPIES, ids=lambda image: image.name)
def test_every_copy_has_a_descriptor_that_was_written(image):
    checked = 0
    for kernel in dump(image, "-sass").split("Function : ")[1:]:
        assert not bad_descriptors(kernel), kernel.partition("\n")[0]
        checked += bool(descriptors(kernel))
    assert checked >= 8


def test_the_image_of_each_family_is_found():
    assert {image.parent.name for image in IMAGES} >= {
        "general",
        "quantized",
        "rows",
        "small_batch",
    }


@pytest.mark.parametrize("image", sorted(set(IMAGES) - set(HOPPER)), ids=lambda image: image.name)
def test_no_driver_is_left_a_hint_to_compile(image):
    ptx = dump(image, "-ptx")
    assert ".entry" in ptx
    assert "cache_hint" not in ptx


def test_no_hopper_kernel_waits_for_each_product():
    kernels = [
        k for image in HOPPER for k in dump(image, "-sass").split("Function : ")[1:] if "HGMMA" in k
    ]
    assert len(kernels) == 52
    for kernel in kernels:
        name = kernel.partition("\n")[0]
        # Where ptxas loses track of the accumulators, it marks every wgmma as the end of a group.
        assert any("gsb0" not in line for line in re.findall(r"HGMMA.*", kernel)), name


@pytest.mark.parametrize(
    ("listing", "bad"),
    [
        ("/*0*/ ULDC.64 UR4, c[0x0][0x208] ;\n/*1*/ LDGSTS.E [R5], desc[UR4][R2.64] ;", set()),
        ("/*0*/ ULDC.64 UR0, c[0x0][0x208] ;\n/*1*/ LDGSTS.E [R5+UR0], desc[UR1][R2.64] ;", {1}),
        ("/*0*/ @!UP0 UMOV UR6, 0x0 ;\n/*1*/ @P0 LDGSTS.E [R5], desc[UR6][R2.64] ;", {6}),
    ],
)
def test_the_check_tells_good_from_bad(listing, bad):
    assert bad_descriptors(listing) == bad
