// See frozen.h.
#include "holders/frozen.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>

#ifndef SYS_close_range
#define SYS_close_range 436 // Linux 5.9
#endif

enum { TICK_US = 100000, MOST_IDLE_TICKS = 10, IDLE_NS = 2000000, MOST_BUSY_S = 5 };
enum { MOST_FILES = 1 << 16, MOST_POPULATED_BYTES = 1 << 30, MOST_FAULTS = 1 << 20 };

struct workspace *workspace;
volatile uint64_t frozen_progress;
static void **volatile recovery;

_Noreturn void frozen_end(enum hs_scan_outcome outcome) {
    PUBLISH(workspace->result.outcome, outcome);
    for (;;)
        SYSCALL(exit_group, 0);
}

static void on_crash(int number) {
    static uint32_t fault_count; // a step that faults each time that it is tried would look like progress
    if (!recovery || ++fault_count > MOST_FAULTS)
        frozen_end(HS_SCAN_FAILED);
    __builtin_longjmp((void **)recovery, 1);
}

// Ticks merge while the copy waits for a processor or a disk, so a loaded machine does not look like a hang.
static void on_alarm(int number) {
    static uint64_t seen_progress;
    static int64_t seen_ns, ticks;
    struct timespec used;
    SYSCALL(clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &used);
    int64_t used_ns = used.tv_sec * 1000000000LL + used.tv_nsec;
    if (frozen_progress != seen_progress)
        seen_progress = frozen_progress, seen_ns = used_ns, ticks = 0;
    else if (used_ns - seen_ns > MOST_BUSY_S * 1000000000LL ||
             (++ticks >= MOST_IDLE_TICKS && used_ns - seen_ns < IDLE_NS * ticks))
        frozen_end(HS_SCAN_FAILED);
}

__attribute__((noinline)) bool frozen_try(void (*function)(void *), void *argument) {
    void *place[5], **volatile outer = recovery;
    if (__builtin_setjmp(place)) {
        recovery = outer;
        return false;
    }
    recovery = place;
    function(argument);
    recovery = outer;
    return true;
}

static void handle(int number, void (*handler)(int)) {
    uint64_t mask = 1ULL << (number - 1);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_NODEFER | SA_RESTART}, NULL);
    SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &mask, NULL, sizeof mask);
}

// The reader of a pipe or a socket must see its end when the program closes it.
static void close_files(void) {
    if (SYSCALL(close_range, 0, ~0u, 0))
        for (int file = 0; file < MOST_FILES; file++)
            SYSCALL(close, file);
}

static void be_first_to_go_when_memory_is_short(void) {
    long file = SYSCALL(openat, AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY);
    SYSCALL(write, file, "1000", 4);
    SYSCALL(close, file);
}

void frozen_begin(struct workspace *shared) {
    static const int CRASHES[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGSYS};
    workspace = shared;
    close_files();
    SYSCALL(setpgid, 0, 0); // a stop for the program's group must not outlast the program's own
    SYSCALL(prlimit64, 0, RLIMIT_CORE, &((struct rlimit){0}));
    be_first_to_go_when_memory_is_short();
    for (size_t index = 0; index < COUNT_OF(CRASHES); index++)
        handle(CRASHES[index], on_crash);
    handle(SIGALRM, on_alarm);
    SYSCALL(setitimer, ITIMER_REAL, &((struct itimerval){{0, TICK_US}, {0, TICK_US}}));
}

void *frozen_allocate(size_t count, size_t item_bytes) {
    size_t size_bytes = whole_pages(count * item_bytes + 1);
    long pages =
        SYSCALL(mmap, NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (call_failed(pages))
        frozen_end(HS_SCAN_NO_MEMORY);
    return (void *)pages;
}

// Huge pages were no faster, and in a virtual machine often slower.
void frozen_expect_full(void *memory, size_t size_bytes) {
    if (size_bytes <= MOST_POPULATED_BYTES)
        SYSCALL(madvise, memory, whole_pages(size_bytes), MADV_POPULATE_WRITE);
    frozen_progress++;
}
