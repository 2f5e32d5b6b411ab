"""Fails if a loop of products in any tile moves a vector to or from the stack.

python -m tests.native.spills OBJDUMP OBJECT...
"""

import re
import subprocess
import sys
from pathlib import Path

TILE = re.compile(r"<(tile_\dx\d)>:\n(.*?)(?:\n\n|\Z)", re.DOTALL)
# For x86-64 and AArch64.
BRANCH = re.compile(r"(?:j\w+|b(?:\.\w+)?|[ct]bn?z)\s.*?([0-9a-f]+) <")
PRODUCT = re.compile(
    r"(?:\{vex\} )?(?:vfmadd|vpmaddwd|vpdp|vdpbf16|mulp[sd]|pmul|pmaddwd|fmla|fmul|mla|mul\s+v|smull|sdot)"
)
VECTOR = re.compile(r"%[xyz]mm|\bq\d+,")


def product_loops(body):
    """The instructions of each loop that multiplies and has no branch inside."""
    lines = [(int(address, 16), text) for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)", body, re.MULTILINE)]
    for end, text in lines:
        if (branch := BRANCH.match(text)) and (start := int(branch[1], 16)) < end:
            loop = [each for address, each in lines if start <= address < end]
            if any(map(PRODUCT.match, loop)) and not any(map(BRANCH.match, loop)):
                yield loop


def spills(body):
    """For each loop of products, how many of its instructions spill."""
    stack = re.compile(r"\(%r[sb]p\)" if "%rsp,%rbp" in body else r"\(%rsp\)|\[sp\b")
    return [sum(bool(VECTOR.search(each) and stack.search(each)) for each in loop) for loop in product_loops(body)]


def main(objdump, *objects):
    faults = []
    for path in objects:
        listing = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", path], text=True)
        tiles = {name: spills(body) for name, body in TILE.findall(listing)}
        print(f"{Path(path).stem}: {len(tiles)} tiles, {sum(map(len, tiles.values()))} loops")
        faults += [f"{path}: {name} spills {max(counts)}" for name, counts in tiles.items() if any(counts)]
        faults += [f"{path}: found no loop in {name}" for name, counts in tiles.items() if not counts]
        faults += [f"{path}: found no tile"] * (not tiles)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
