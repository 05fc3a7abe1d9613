// Coroutines allocate from one address and one stack pointer, on stacks that end at different places above it.
// So what was read of the tall stack is unmapped on the short one.
#include <alloca.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096, PAGES = 64, LEVEL_BYTES = 1000 };
static char *meeting_place;
static size_t size_bytes;
void *volatile sink;
volatile int went_left, went_right;

__attribute__((noipa)) static void allocate(void) { sink = malloc(size_bytes), went_left++; }

// Each level has its own size on the way down, and the last one makes up the difference.
__attribute__((noipa)) static void descend(int path) {
    char *here = __builtin_frame_address(0);
    int is_last = here - meeting_place < 2 * LEVEL_BYTES;
    sink = alloca(is_last ? here - meeting_place : LEVEL_BYTES);
    if (is_last)
        allocate();
    else if (path & 1)
        descend(path >> 1), went_left++;
    else
        descend(path >> 1), went_right++;
}

static void run(void) {
    for (int round = 0; round < 400; round++)
        descend(round % 4);
}

int main(void) {
    char *pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    meeting_place = pages + 32 * PAGE;
    for (int top = 40; top > 33; top -= 3) {
        static ucontext_t caller, coroutine;
        mprotect(pages + top * PAGE, (PAGES - top) * PAGE, PROT_NONE);
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = pages, .ss_size = top * PAGE};
        coroutine.uc_link = &caller;
        makecontext(&coroutine, run, 0);
        size_bytes = top;
        swapcontext(&caller, &coroutine);
    }
}
