/* What `dwarf/by_value.py` has a program call in the midst of its code, so no register may change.
   %rdi has the address, and the stack twice the width, plus 1 for a write. */
#include "hooks.h"

#ifdef __x86_64__
extern Hooks pgaslab_hooks;

__attribute__((used)) static void report_move(void *at, size_t how, void *caller, size_t words) {
    pgaslab_hooks.access(at, how / 2 ? how / 2 : 8 * words, how % 2, caller);
}

#define MOVES(name, save, restore)                                                        \
    __asm__(".pushsection .text; .globl " name "; .type " name ", @function; " name ":\n" \
            ".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"  \
            "mov %rsp, %rbp; .cfi_def_cfa_register %rbp; pushfq\n"                        \
            ".irp r, rax, rcx, rdx, rsi, r8, r9, r10, r11\npush %\\r\n.endr\n"            \
            "sub $4096, %rsp; and $-64, %rsp\n" save "\n"                                 \
            "mov 16(%rbp), %rsi; mov 8(%rbp), %rdx; call report_move\n" restore "\n"      \
            "lea -72(%rbp), %rsp\n"                                                       \
            ".irp r, r11, r10, r9, r8, rsi, rdx, rcx, rax\npop %\\r\n.endr\n"             \
            "popfq; pop %rbp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .popsection");

MOVES("pgaslab_moves", "fxsave (%rsp)", "fxrstor (%rsp)")
/* For code that uses AVX. The mask has x87 and the vector registers, and the header must be zeros. */
#define MASK "mov $0xe7, %eax; xor %edx, %edx; "
MOVES("pgaslab_moves_wide",
      ".irp k, 0, 1, 2, 3, 4, 5, 6, 7\nmovq $0, 512 + 8 * \\k(%rsp)\n.endr\n" MASK "xsave (%rsp)",
      MASK "xrstor (%rsp)")
#endif
