"""The heap's magics, on names that Python could not have."""

import pytest

pytestmark = [pytest.mark.linux, pytest.mark.slow]


def test_a_static_goes_by_its_function_and_a_member_in_quotes(kernel):
    kernel.run("%load_ext pgaslab")
    made = kernel.run("""%%spmd --lang c --cflags -O0
#include <shmem.h>
int count = 1; struct { long *rows; } grid, *g = &grid;
int main(void) {
    static int count[3] = {4, 5, 6};
    shmem_init();
    g->rows = shmem_calloc(2, sizeof(long));
}""")
    assert made.ok, kernel.shown
    kernel.run('%shmem_put "g->rows"[1], 9, pe=1')
    kernel.run("%shmem_atomic add, main::count[2], 1, pe=1")
    assert kernel.run('%shmem_get "g->rows", pe=1').value.tolist() == [0, 9]
    assert kernel.run("%shmem_get main::count[::2], pe=1").value.tolist() == [4, 7]
    assert kernel.run("%shmem_get count, pe=1").value == 1
