/* From an address in a C program to the user's line. A signal's handler may call all of this. */
#include <stddef.h>
#include <stdint.h>
#ifdef __linux__
#include <execinfo.h>
#else
#define backtrace(addresses, most) 0
#endif

#include "per_thread.h"

enum { MOST_LINE_TABLES = 256, FILE_NAME_BYTES = 256, DEEPEST_STACK = 96 };

/* The code from `starts[k]` to the next start is of `lines[k]` in file number `files[k]`. */
typedef struct {
    size_t count; /* 0 while the table is unused */
    const uint64_t *starts;
    const uint32_t *lines, *files;
    const char *names; /* FILE_NAME_BYTES for each file */
} LineTable;

static LineTable line_tables[MOST_LINE_TABLES];
static int line_tables_used;
/* The unwinder takes a lock, so a handler must not enter it a second time. */
static PER_THREAD volatile int unwinding;

static void use_line_table(int number, size_t count) {
    __atomic_store_n(&line_tables[number].count, count, __ATOMIC_RELEASE);
    if (line_tables_used <= number) line_tables_used = number + 1;
}

/* Give the line of an instruction, or 0 if it is not of the user's code. */
static uint32_t line_at(uintptr_t address, const char **file) {
    for (const LineTable *table = line_tables; table < line_tables + line_tables_used; table++) {
        size_t low = 0, high = __atomic_load_n(&table->count, __ATOMIC_ACQUIRE);
        if (high == 0 || address < table->starts[0] || address >= table->starts[high - 1]) continue;
        while (high - low > 1) {
            size_t middle = (low + high) / 2;
            if (table->starts[middle] <= address) low = middle;
            else high = middle;
        }
        if (file) *file = table->names + table->files[low] * FILE_NAME_BYTES;
        return table->lines[low];
    }
    return 0;
}

/* Find the user's calls on this thread's stack, from the innermost outwards, and count them. */
static int user_calls(uintptr_t *found, int most) {
    void *returns[DEEPEST_STACK];
    if (unwinding) return 0;
    unwinding = 1;
    int depth = backtrace(returns, DEEPEST_STACK), count = 0;
    unwinding = 0;
    /* A call's last byte lies just before the address that it returns to. */
    for (int k = 0; k < depth && count < most; k++)
        if (line_at((uintptr_t)returns[k] - 1, NULL)) found[count++] = (uintptr_t)returns[k] - 1;
    return count;
}

/* Give an instruction that is under way, or if that is a library's, the user's call of it, or 0. */
static uintptr_t user_instruction(uintptr_t address) {
    return line_at(address, NULL) || user_calls(&address, 1) ? address : 0;
}
