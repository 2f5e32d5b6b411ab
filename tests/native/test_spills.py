import pytest

from tests.native.spills import spills


@pytest.mark.parametrize(
    ("before", "inside", "wanted"),
    [
        ("nop", "vmovaps %ymm7,-0x18(%rsp)", 1),
        ("mov    %rsp,%rbp", "vmovaps -0x18(%rbp),%ymm7", 1),
        ("nop", "vbroadcastss 0x4(%rbp),%ymm7", 0),
        ("vmovaps %ymm7,-0x18(%rsp)", "mov    -0x18(%rsp),%rax", 0),
        ("nop", "str\tq7, [sp, #16]", 1),
    ],
)
def test_only_a_vector_on_the_stack_inside_the_loop_counts(before, inside, wanted):
    lines = [before, "vfmadd231ps %ymm1,%ymm2,%ymm3", inside, "jg     1 <tile_6x2+0x1>"]
    assert spills("".join(f"  {address}:\t{text}\n" for address, text in enumerate(lines))) == [wanted]
