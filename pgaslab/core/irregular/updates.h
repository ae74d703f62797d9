/* `target[places[k]] op= values[k]`, in order, with each element prefetched. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { AHEAD = 128 };

typedef struct {
    char *target;
    ptrdiff_t stride;
    const int64_t *places;
    size_t count;
    const char *values;
    size_t step, width; /* with a step of 0, there is one value for all */
} Updates;

typedef void (*Update)(Updates);

#define EACH_UPDATE(statement)                                                                     \
    for (size_t k = 0; k < u.count; k++) {                                                         \
        if (k + AHEAD < u.count) __builtin_prefetch(u.target + u.places[k + AHEAD] * u.stride, 1); \
        char *element = u.target + u.places[k] * u.stride;                                         \
        const char *value = u.values + k * u.step;                                                 \
        statement;                                                                                 \
    }

/* The values are the user's, and need not be aligned. */
#define UPDATE(name, T, result)                                                                    \
    static void name##_##T(Updates u) {                                                            \
        T a, b;                                                                                    \
        EACH_UPDATE(memcpy(&b, value, sizeof b); a = *(T *)element; *(T *)element = (T)(result))   \
    }
#define EXTREMES(T) UPDATE(minimum, T, a < b ? a : b) UPDATE(maximum, T, a > b ? a : b)
#define ARITHMETIC(T) UPDATE(add, T, a + b) UPDATE(subtract, T, a - b) UPDATE(multiply, T, a * b)
/* Only the extremes tell signed integers from unsigned ones. */
#define INTEGERS(bits)                                                                             \
    EXTREMES(int##bits##_t) EXTREMES(uint##bits##_t) ARITHMETIC(uint##bits##_t)                    \
    UPDATE(bitwise_and, uint##bits##_t, a & b) UPDATE(bitwise_or, uint##bits##_t, a | b)           \
    UPDATE(bitwise_xor, uint##bits##_t, a ^ b)
INTEGERS(8) INTEGERS(16) INTEGERS(32) INTEGERS(64) ARITHMETIC(float) ARITHMETIC(double)

static void put_any(Updates u) {
    if (u.width == 8) EACH_UPDATE(memcpy(element, value, 8))
    else if (u.width == 4) EACH_UPDATE(memcpy(element, value, 4))
    else if (u.width == 1) EACH_UPDATE(*element = *value)
    else EACH_UPDATE(memcpy(element, value, u.width))
}

#define BY_WIDTH(name, T)                                                                          \
    (width == 1 ? name##_##T##8_t : width == 2 ? name##_##T##16_t :                                \
     width == 4 ? name##_##T##32_t : name##_##T##64_t)
#define FOR_INTEGERS(name, signed_type)                                                            \
    if (!strcmp(ufunc, #name) && kind == 'i') return BY_WIDTH(name, signed_type);                  \
    if (!strcmp(ufunc, #name) && kind == 'u') return BY_WIDTH(name, uint);
#define FOR_NUMBERS(name)                                                                          \
    FOR_INTEGERS(name, uint)                                                                       \
    if (!strcmp(ufunc, #name) && kind == 'f' && width == 4) return name##_float;                   \
    if (!strcmp(ufunc, #name) && kind == 'f' && width == 8) return name##_double;

/* Give the loop for "put", or for a ufunc on elements of this `dtype.kind`, or else NULL. */
static Update find_update(const char *ufunc, char kind, size_t width) {
    FOR_NUMBERS(add) FOR_NUMBERS(subtract) FOR_NUMBERS(multiply)
    FOR_INTEGERS(minimum, int) FOR_INTEGERS(maximum, int)
    FOR_INTEGERS(bitwise_and, uint) FOR_INTEGERS(bitwise_or, uint) FOR_INTEGERS(bitwise_xor, uint)
    return strcmp(ufunc, "put") ? NULL : put_any;
}
