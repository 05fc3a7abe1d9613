// See jumps.h.
//
// On x86-64 a jump may replace several instructions, and a thread may be between two of them. So each site first gets a
// gate, which stops threads that arrive. Once every thread has been seen asleep or has run for a while, none is left
// behind a gate, and the jumps are written from back to front. No thread is sent a signal.
#include "allocators/jumps.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "allocators/processor.h"
#include "base/loader.h"

enum { ENOUGH_RUNNING_NS = 1000000, POLL_NS = 200000, MOST_WAIT_NS = 2000000000, CACHE_LINE_BYTES = 64 };

extern char __libc_single_threaded __attribute__((weak)); // glibc 2.32

// Asleep in a system call, or gone.
static bool is_at_rest(const char *tid) {
    char path[64], status[128];
    stpcpy(stpcpy(stpcpy(path, "/proc/self/task/"), tid), "/stat");
    const char *name_end = memrchr(status, ')', read_file(path, status, sizeof status));
    return name_end ? name_end + 2 < status + sizeof status && strchr("SZX", name_end[2])
                    : SYSCALL(faccessat, AT_FDCWD, path, 0) != 0;
}

// -1 if this thread's number means nothing here, as in another PID namespace's /proc.
static int64_t running_ns(const char *tid) {
    struct timespec time;
    clockid_t clock = ~(uint32_t)parse_number(&tid, 10) << 3 | 6; // as pthread_getcpuclockid makes it
    return SYSCALL(clock_gettime, clock, &time) ? -1 : time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool wait_for_thread(const char *tid, int64_t until_ns) {
    for (int64_t first_ns = running_ns(tid); !is_at_rest(tid); sleep_ns(POLL_NS)) {
        if (running_ns(tid) - first_ns >= ENOUGH_RUNNING_NS)
            break;
        if (clock_ns() > until_ns)
            return false;
    }
    return true;
}

static bool wait_for_other_threads(void) {
    if (&__libc_single_threaded && __libc_single_threaded)
        return true;
    _Alignas(8) char listing[512], own[64] = "";
    SYSCALL(readlinkat, AT_FDCWD, "/proc/thread-self", own, sizeof own - 1);
    const char *own_tid = strrchr(own, '/');
    long folder = SYSCALL(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC), size_bytes = -1;
    int64_t until_ns = clock_ns() + MOST_WAIT_NS;
    bool is_safe = own_tid;
    while (is_safe && (size_bytes = SYSCALL(getdents64, folder, listing, sizeof listing)) > 0)
        for (const char *at = listing; is_safe && at < listing + size_bytes; at += ((struct dirent64 *)at)->d_reclen) {
            const char *tid = at + offsetof(struct dirent64, d_name);
            is_safe = *tid == '.' || !strcmp(tid, own_tid + 1) || wait_for_thread(tid, until_ns);
        }
    SYSCALL(close, folder);
    return is_safe && !size_bytes;
}

static bool protect(struct span pages, int more) {
    return !SYSCALL(mprotect, pages.start, pages.end - pages.start, PROT_READ | PROT_EXEC | more);
}

// Taking away the right to write interrupts every processor that runs this process, which then fetches code anew.
static void make_visible(struct span pages) {
    protect(pages, 0);
    protect(pages, PROT_WRITE);
}

static uint64_t jump_of(const struct entry *entry) { return jump_code(entry->site, (uintptr_t)entry->code); }

// One store, which is atomic within a cache line.
static void write_head(const struct entry *entry, uint16_t bytes) {
    *(volatile uint16_t __attribute__((aligned(1))) *)entry->site = bytes;
}

static bool write_behind_gates(const struct entry *entries, size_t count, struct span pages) {
    for (const struct entry *entry = entries; entry < entries + count; entry++)
        write_head(entry, GATE);
    make_visible(pages);
    bool is_safe = wait_for_other_threads();
    for (const struct entry *entry = entries; is_safe && entry < entries + count; entry++)
        memcpy((char *)entry->site + GATE_BYTES, &(uint64_t){jump_of(entry) >> 8 * GATE_BYTES},
               JUMP_BYTES - GATE_BYTES);
    make_visible(pages);
    for (const struct entry *entry = entries; entry < entries + count; entry++)
        write_head(entry, is_safe ? jump_of(entry) : (uint64_t)(entry->replaced[1] << 8 | entry->replaced[0]));
    return is_safe;
}

static bool write_words(const struct entry *entries, size_t count) {
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        STORE(*(uint32_t *)entry->site, jump_of(entry));
        __builtin___clear_cache((char *)entry->site, (char *)entry->site + JUMP_BYTES);
    }
    return true;
}

const char *jumps_write(const struct entry *entries, size_t count) {
    struct span pages = {UINTPTR_MAX, 0};
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (GATE_BYTES != 0 && entry->site % CACHE_LINE_BYTES == CACHE_LINE_BYTES - 1 &&
            !(&__libc_single_threaded && __libc_single_threaded))
            return "a function cannot be changed while other threads run";
        pages.start = entry->site < pages.start ? entry->site : pages.start;
        pages.end = entry->site + JUMP_BYTES > pages.end ? entry->site + JUMP_BYTES : pages.end;
    }
    pages.start &= -page_bytes();
    // A signal handler that allocates would spin at a gate that only this thread can open.
    uint64_t all_signals = UINT64_MAX, old_signals;
    if (SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &old_signals, sizeof old_signals))
        return "signals cannot be held back";
    const char *refusal = "the system forbids changing its code";
    if (protect(pages, PROT_WRITE)) {
        bool is_written = GATE_BYTES != 0 ? write_behind_gates(entries, count, pages) : write_words(entries, count);
        refusal = is_written ? NULL : "another thread might have been running it";
        protect(pages, 0);
    }
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &old_signals, NULL, sizeof old_signals);
    return refusal;
}
