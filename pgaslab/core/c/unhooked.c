/* Stubs for the library routines that have no hook. `runtime/c_imports.py` gives one to each. It
   tells the checker what the routine is given, and then jumps to it. */
#include <string.h>

#include "hooks.h"

extern Hooks pgaslab_hooks;

/* As in `dwarf/imports.py`. Any other number says how many of the first arguments may be pointers. */
enum { A_STRING = -1, ANYWHERE = -2, NOT_KNOWN = -3 };
enum { STUBS = 256, WORDS = 6 };

/* All the registers that can hold arguments, and nothing on the stack. */
#ifdef __x86_64__
#define WORD_REGISTERS(T) T a, T b, T c, T d, T e, T f
#else
#define WORD_REGISTERS(T) T a, T b, T c, T d, T e, T f, T g, T h
#endif
#define REGISTERS(Word, Float) WORD_REGISTERS(Word), Float s, Float t, Float u, Float v, Float w, Float x, Float y, Float z
typedef double Vector __attribute__((vector_size(16)));

typedef struct {
    void (*routine)(REGISTERS(void *, Vector), ...);
    const char *name;
    int given;
} Stub;

static Stub stubs[STUBS];

static __attribute__((noinline)) void report(WORD_REGISTERS(void *), const Stub *stub, void *caller) {
    void *words[WORDS] = {a, b, c, d, e, f};
    int guessed = stub->given == NOT_KNOWN, count = guessed ? WORDS : stub->given;
    if (stub->given == A_STRING && a) pgaslab_hooks.access(a, strlen(a) + 1, 0, caller);
    if (stub->given == ANYWHERE || count > WORDS) pgaslab_hooks.unseen(ANY_ADDRESS, stub->name, 0, caller);
    else for (int k = 0; k < count; k++) pgaslab_hooks.unseen(words[k], stub->name, guessed, caller);
}

/* At -O2 the last call is a jump. So the routine finds its stack as the program left it, and
   returns straight there, whatever its type. */
#define STUB(n)                                                           \
    static void stub_##n(REGISTERS(void *, Vector)) {                     \
        report(WORD_REGISTERS(), &stubs[n], __builtin_return_address(0)); \
        stubs[n].routine(REGISTERS(, ));                                  \
    }
#define ADDRESS(n) stub_##n,
/* The numbers are octal. */
#define EIGHT(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define MANY(F, n) EIGHT(F, n##0) EIGHT(F, n##1) EIGHT(F, n##2) EIGHT(F, n##3) \
    EIGHT(F, n##4) EIGHT(F, n##5) EIGHT(F, n##6) EIGHT(F, n##7)
#define ALL(F) MANY(F, 00) MANY(F, 01) MANY(F, 02) MANY(F, 03)
ALL(STUB)

/* Make stub `number` stand for a routine, and give its address; or NULL if there is no such stub. */
__attribute__((visibility("default"))) void *pgaslab_stub(int number, void *routine, const char *name,
                                                          int given) {
    static void *const addresses[STUBS] = {ALL(ADDRESS)};
    if (number >= STUBS) return NULL;
    stubs[number] = (Stub){routine, name, given};
    return addresses[number];
}
