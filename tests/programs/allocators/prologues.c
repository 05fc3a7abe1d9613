// Allocating functions that start with each kind of instruction that a patch must move. They use no register that they
// do not have to, and the caller checks that all the others survive, as a compiler that sees them both may assume.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char arena[1 << 20], *next = arena;
volatile int is_ready = 1;

#define FUNCTION(name, code)                                                                                           \
    void *name(size_t);                                                                                                \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ",%function\n" #name ":" code "\n.size " #name         \
            ",.-" #name);

#ifdef __x86_64__
FUNCTION(carve, "mov next(%rip), %rax; add %rdi, next(%rip); ret")
FUNCTION(with_pushes, "push %rbp; push %rbx; mov %rdi, %rbx; call carve; pop %rbx; pop %rbp; ret")
FUNCTION(with_landing_pad, "endbr64; push %rbx; call carve; pop %rbx; ret")
FUNCTION(with_short_branch, "test %rdi, %rdi; jne 1f; ud2; 1: jmp carve")
FUNCTION(with_constant, "cmpl $1, is_ready(%rip); je carve; ud2")
FUNCTION(with_only_a_jump, "jmp with_constant")
FUNCTION(with_loop, "xor %eax, %eax; 1: inc %eax; cmp $3, %eax; jne 1b; jmp carve")

static void *call_checking_registers(void *(*function)(size_t), size_t size) {
    register long r8 __asm__("r8") = 8, r9 __asm__("r9") = 9, r10 __asm__("r10") = 10;
    register double low __asm__("xmm1") = 1.5, high __asm__("xmm15") = 2.5;
    long rcx = 1, rdx = 2, rsi = 3;
    void *block;
    __asm__ volatile("call *%[function]"
                     : "=a"(block), "+c"(rcx), "+d"(rdx), "+S"(rsi), "+r"(r8), "+r"(r9), "+r"(r10), "+x"(low),
                       "+x"(high)
                     : [function] "r"(function), "D"(size)
                     : "rbx", "r11", "memory");
    if (rcx != 1 || rdx != 2 || rsi != 3 || r8 != 8 || r9 != 9 || r10 != 10 || low != 1.5 || high != 2.5)
        abort();
    return block;
}
#else
FUNCTION(carve, "adrp x1, next; ldr x2, [x1, :lo12:next]; add x0, x2, x0; str x0, [x1, :lo12:next]; mov x0, x2; ret")
FUNCTION(with_pushes, "hint #25; stp x29, x30, [sp, -16]!; bl carve; ldp x29, x30, [sp], 16; hint #29; ret")
FUNCTION(with_landing_pad, "hint #34; b carve")
FUNCTION(with_short_branch, "cbnz x0, 1f; brk 0; 1: b carve")
FUNCTION(with_constant, "tbnz x0, 40, 1f; b carve; 1: brk 0")
FUNCTION(with_only_a_jump, "b with_constant")
FUNCTION(with_loop, "hint #34; 1: cbz x0, 1b; b carve")

static void *call_checking_registers(void *(*function)(size_t), size_t size) {
    register long x0 __asm__("x0") = size, x3 __asm__("x3") = 3, x15 __asm__("x15") = 15;
    register double low __asm__("v1") = 1.5, high __asm__("v31") = 2.5;
    __asm__ volatile("blr %[function]"
                     : "+r"(x0), "+r"(x3), "+r"(x15), "+w"(low), "+w"(high)
                     : [function] "r"(function)
                     : "x1", "x2", "x16", "x17", "x30", "memory");
    if (x3 != 3 || x15 != 15 || low != 1.5 || high != 2.5)
        abort();
    return (void *)x0;
}
#endif

// Its last arguments are in vector registers and on the stack.
__attribute__((noipa)) void *with_many_arguments(size_t size, double scale, long a, long b, long c, long d, long e,
                                                 long f, long g, long h, long i) {
    if (scale != 0.5 || a + b + c + d + e + f + g + h + i != 45)
        abort();
    return carve(size);
}

int main(void) {
    void *(*functions[])(size_t) = {carve,         with_pushes,      with_landing_pad, with_short_branch,
                                    with_constant, with_only_a_jump, with_loop};
    for (size_t index = 0; index < sizeof functions / sizeof *functions; index++) {
        char *expected = next;
        if (call_checking_registers(functions[index], 1000 << index) != expected)
            abort();
    }
    with_many_arguments(1000 << 7, 0.5, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    printf("%td\n", next - arena);
}
