/* Python gives up the GIL only at a call or at the end of a loop's turn, so a sampler that waited
 * for it would find those lines alone. This is a file of its own for Python's internal headers. */
#define Py_BUILD_CORE_MODULE
#include "stack.h"

#include <stddef.h>

#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#else
#include <internal/pycore_frame.h>
#endif
#ifdef __APPLE__
#include <mach/mach.h>
#else
#include <sys/uio.h>
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define INNERMOST current_frame
#define CODE f_executable
#define INSTRUCTION instr_ptr
#else
#define INNERMOST cframe->current_frame
#define CODE f_code
#define INSTRUCTION prev_instr
#endif

static PyThreadState* thread;
/* Most frames lie in the thread's first chunk, which is never freed. */
static _PyStackChunk* first_chunk;

void watch_stack(void) {
    PyThreadState* own = PyThreadState_Get();
    _PyStackChunk* chunk = own->datastack_chunk;
    while (chunk->previous) chunk = chunk->previous;
    first_chunk = chunk, thread = own;
}

/* Any other frame may be unmapped meanwhile. The kernel is slower, but then fails without a crash. */
static int copy_frame(_PyInterpreterFrame* copy, _PyInterpreterFrame* frame) {
    if ((uintptr_t)frame - (uintptr_t)first_chunk <= first_chunk->size - sizeof *copy) {
        memcpy(copy, frame, sizeof *copy);
        return 1;
    }
#ifdef __APPLE__
    vm_size_t copied;
    return vm_read_overwrite(mach_task_self(), (vm_address_t)frame, sizeof *copy,
                             (vm_address_t)copy, &copied) == KERN_SUCCESS;
#else
    struct iovec to = {copy, sizeof *copy}, from = {frame, sizeof *copy};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof *copy;
#endif
}

int read_stack(StackEntry* entries, int most) {
    _PyInterpreterFrame copy, *frame = thread ? thread->INNERMOST : NULL;
    int depth = 0;
    for (; frame && depth < most && copy_frame(&copy, frame); frame = copy.previous) {
        uintptr_t code;
        memcpy(&code, &copy.CODE, sizeof code);
        code &= ~(uintptr_t)3; /* from Python 3.14, a reference has tags in its low bits */
        uintptr_t start = code + offsetof(PyCodeObject, co_code_adaptive);
        entries[depth++] = (StackEntry){code, (intptr_t)((uintptr_t)copy.INSTRUCTION - start)};
    }
    return depth;
}
