/* A stable counting sort of one round's items by the thread that they go to. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* With few threads each count would wait for the one before it. So the items are taken as this
 * many stretches side by side, each with counts of its own. */
enum { LANES = 4 };

/* Give each item its position, and each thread its first. `starts` ends with `count`. */
static void rank_items(const int32_t *restrict threads, size_t count, int n,
                       int64_t *restrict starts, int64_t *restrict positions) {
    uint32_t next[n][LANES];
    size_t lane = count / LANES, total = 0;
    memset(next, 0, sizeof(next));
    for (size_t k = 0; k < lane; k++)
        for (int j = 0; j < LANES; j++) next[threads[j * lane + k]][j]++;
    for (size_t k = LANES * lane; k < count; k++) next[threads[k]][LANES - 1]++;
    for (int thread = 0; thread < n; thread++) {
        starts[thread] = total;
        for (int j = 0; j < LANES; j++) {
            size_t first = total;
            total += next[thread][j];
            next[thread][j] = first;
        }
    }
    starts[n] = total;
    for (size_t k = 0; k < lane; k++)
        for (int j = 0; j < LANES; j++) positions[j * lane + k] = next[threads[j * lane + k]][j]++;
    for (size_t k = LANES * lane; k < count; k++) positions[k] = next[threads[k]][LANES - 1]++;
}

#define PLACE_EACH(width)                                                                          \
    for (size_t k = 0; k < count; k++) memcpy(target + positions[k] * width, source + k * width, width)

static void place_items(char *restrict target, const int64_t *positions, const char *source,
                        size_t count, size_t width) {
    if (width == 8) PLACE_EACH(8);
    else if (width == 4) PLACE_EACH(4);
    else if (width == 16) PLACE_EACH(16);
    else if (width == 1) PLACE_EACH(1);
    else PLACE_EACH(width);
}
