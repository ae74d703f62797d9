/* Where a C program was last seen. `c/signals.h` writes it in a signal's handler. */
static volatile struct CSample {
    int running;    /* the thread that runs the user's code is in C */
    int waiting;    /* for another PE */
    int may_unwind; /* out of a library, to the user's call of it */
    int fresh;      /* it was at work at `latest`, and that has not been counted */
    uintptr_t latest, asleep_at;
} c_sample;
