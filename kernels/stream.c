/* The loops of stream.py, to compare with. It compiles this file when it runs. */

void copy(long n, double *restrict a, const double *restrict b) {
    for (long i = 0; i < n; i++) a[i] = b[i];
}

void scale(long n, double *restrict a, const double *restrict b) {
    for (long i = 0; i < n; i++) a[i] = 3.0 * b[i];
}

void add(long n, double *restrict a, const double *restrict b, const double *restrict c) {
    for (long i = 0; i < n; i++) a[i] = b[i] + c[i];
}

void triad(long n, double *restrict a, const double *restrict b, const double *restrict c) {
    for (long i = 0; i < n; i++) a[i] = b[i] + 3.0 * c[i];
}
