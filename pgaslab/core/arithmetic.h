/* The element-wise loops of the reductions: out[i] = a[i] OP b[i]. `out` may be `a` or `b`. */
#include <stddef.h>
#include <stdint.h>

typedef void (*Combine)(char *out, const char *a, const char *b, size_t count);

#define LOOP(name, T, expression)                                               \
    static void name(char *out, const char *left, const char *right, size_t n) { \
        for (size_t i = 0; i < n; i++) {                                        \
            T a = ((const T *)left)[i], b = ((const T *)right)[i];              \
            ((T *)out)[i] = expression;                                         \
        }                                                                       \
    }
/* A NaN wins, as in numpy.maximum. */
#define ORDER(t, T) LOOP(max_##t, T, a > b || a != a ? a : b) LOOP(min_##t, T, a < b || a != a ? a : b)
#define FIELD(t, T) LOOP(sum_##t, T, a + b) LOOP(prod_##t, T, a * b)
/* Signed integers add and multiply as unsigned ones, which wrap around as NumPy's do. */
#define INTEGER(bits)                                                           \
    ORDER(i##bits, int##bits##_t) ORDER(u##bits, uint##bits##_t)                \
    LOOP(sum_u##bits, uint##bits##_t, a + b) LOOP(prod_u##bits, uint##bits##_t, 1u * a * b) \
    LOOP(and_u##bits, uint##bits##_t, a & b) LOOP(or_u##bits, uint##bits##_t, a | b)        \
    LOOP(xor_u##bits, uint##bits##_t, a ^ b)
INTEGER(8) INTEGER(16) INTEGER(32) INTEGER(64)
ORDER(f, float) ORDER(d, double) ORDER(g, long double)
FIELD(f, float) FIELD(d, double) FIELD(g, long double)
FIELD(F, float _Complex) FIELD(D, double _Complex) FIELD(G, long double _Complex)

/* Each row is in the order of records.Operator. */
#define INTEGER_ROW(s, b) {0, and_u##b, or_u##b, xor_u##b, max_##s##b, min_##s##b, sum_u##b, prod_u##b}
#define REAL_ROW(t) {0, 0, 0, 0, max_##t, min_##t, sum_##t, prod_##t}
#define COMPLEX_ROW(t) {0, 0, 0, 0, 0, 0, sum_##t, prod_##t}
static const struct {
    char kind;
    size_t itemsize;
    Combine loops[8];
} arithmetic[] = {
    {'f', 8, REAL_ROW(d)},        {'i', 8, INTEGER_ROW(i, 64)}, {'i', 4, INTEGER_ROW(i, 32)},
    {'f', 4, REAL_ROW(f)},        {'u', 8, INTEGER_ROW(u, 64)}, {'u', 4, INTEGER_ROW(u, 32)},
    {'i', 2, INTEGER_ROW(i, 16)}, {'u', 2, INTEGER_ROW(u, 16)}, {'i', 1, INTEGER_ROW(i, 8)},
    {'u', 1, INTEGER_ROW(u, 8)},  {'S', 1, INTEGER_ROW(i, 8)},  {'c', 8, COMPLEX_ROW(F)},
    {'c', 16, COMPLEX_ROW(D)},    {'f', sizeof(long double), REAL_ROW(g)},
    {'c', 2 * sizeof(long double), COMPLEX_ROW(G)},
};

/* The loop for a NumPy kind and size, or NULL if the operator is not defined on it. */
static inline Combine find_combine(int reduction, char kind, size_t itemsize) {
    for (size_t row = 0; row < sizeof arithmetic / sizeof *arithmetic; row++)
        if (arithmetic[row].kind == kind && arithmetic[row].itemsize == itemsize)
            return arithmetic[row].loops[reduction];
    return NULL;
}
