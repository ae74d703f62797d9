/* Division by a multiplication and a shift. */
#include <stddef.h>
#include "vectorised.h"

/* It is exact for numbers below 2**63. */
typedef struct {
    uint64_t factor;
    int shift;
} Divisor;

static inline Divisor divisor_of(uint64_t value) {
    int shift = bit_length(value - 1);
    return (Divisor){(((__uint128_t)1 << (63 + shift)) + value - 1) / value, shift};
}

static inline uint64_t quotient(uint64_t number, Divisor by) {
    return (uint64_t)((__uint128_t)(2 * number) * by.factor >> 64) >> by.shift;
}

/* The loop of `locate_list` for fewer than 2**31 elements, which vectors can multiply. */
VECTORISED static void locate_short(const int64_t *index, size_t count, uint32_t last, uint32_t block,
                                    uint32_t grid, int owner, int32_t *restrict pes,
                                    uint64_t *restrict places) {
    Divisor by_block = divisor_of(block), by_grid = divisor_of(grid);
    uint32_t per_block = (by_block.factor + UINT32_MAX) >> 32, per_grid = (by_grid.factor + UINT32_MAX) >> 32;
    for (size_t k = 0; k < count; k++) {
        uint32_t at = (uint32_t)index[k] < last ? (uint32_t)index[k] : last;
        uint32_t number = (uint32_t)((uint64_t)(2 * at) * per_block >> 32) >> by_block.shift;
        uint32_t turn = (uint32_t)((uint64_t)(2 * number) * per_grid >> 32) >> by_grid.shift;
        pes[k] = owner + number - turn * grid;
        places[k] = at - (number - turn) * block;
    }
}
