"""The heap's magics, on names that Python could not have."""

import pytest

pytestmark = [pytest.mark.linux, pytest.mark.slow]


def test_a_static_goes_by_its_function_and_a_member_in_quotes(kernel):
    made = kernel.run("""%%spmd --lang c
#include <shmem.h>
int count = 1; struct { long *rows; } grid, *g = &grid;
int main(void) {
    static int count[3] = {4, 5, 6};
    shmem_init();
    count[0] = 3;
    g->rows = shmem_calloc(2, sizeof(long));
}""")
    assert made.ok, kernel.shown
    kernel.run('%shmem_put "g->rows"[1], 9, pe=1')
    kernel.run("%shmem_atomic add, main::count[2], 1, pe=1")
    assert kernel.value('%shmem_get "g->rows", pe=1') == "array([0, 9])"
    assert kernel.value("%shmem_get main::count[::2], pe=1") == "array([3, 7], dtype=int32)"
    kernel.run("got = %shmem_get count")
    assert kernel.value("set(got.tolist())") == "{1}"
