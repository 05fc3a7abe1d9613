// See system.h.
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

bool (*system_call_guard)(long number, const long arguments[6]);

long system_call(long number, long a, long b, long c, long d, long e, long f) {
    if (UNLIKELY(ACQUIRE(system_call_guard)) && !system_call_guard(number, (const long[]){a, b, c, d, e, f}))
        return -EPERM;
    int saved_errno = errno;
    long result = syscall(number, a, b, c, d, e, f);
    if (result == -1)
        result = -errno;
    errno = saved_errno;
    return result;
}

struct signal_mask block_signals(void) {
    struct signal_mask mask = {0};
    mask.is_saved = !SYSCALL(rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, &mask.signals, sizeof mask.signals);
    return mask;
}

void restore_signals(struct signal_mask mask) {
    if (mask.is_saved)
        SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask.signals, NULL, sizeof mask.signals);
}

int64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// After nanosleep, the kernel could not go on with a call that `heapsnap attach` has interrupted.
void sleep_ns(int64_t duration_ns) {
    SYSCALL(futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0, &((struct timespec){0, duration_ns}));
}

size_t page_bytes(void) { return getauxval(AT_PAGESZ); }

size_t whole_pages(size_t size_bytes) { return (size_bytes + page_bytes() - 1) & -page_bytes(); }

// The kernel copies the signal set in before it rejects the invalid first argument.
bool is_readable(uintptr_t address) {
    return address >= 8 && SYSCALL(rt_sigprocmask, -1, address & -8, NULL, 8) == -EINVAL;
}

size_t read_file(const char *path, void *buffer, size_t room) {
    long file = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    long size_bytes = SYSCALL(read, file, buffer, room);
    SYSCALL(close, file);
    return size_bytes < 0 ? 0 : size_bytes;
}

char *append_number(char *text, uint64_t number) {
    if (number >= 10)
        text = append_number(text, number / 10);
    *text++ = '0' + number % 10;
    *text = 0;
    return text;
}

uint64_t parse_number(const char **text, unsigned base) {
    static const char digits[] = "0123456789abcdef";
    uint64_t number = 0;
    *text += strspn(*text, " \t");
    for (const char *digit; (digit = memchr(digits, **text, base)); ++*text)
        number = number * base + (digit - digits);
    return number;
}

static int64_t resident_bytes(bool is_anonymous_only) {
    char line[64] = {0};
    const char *field = line;
    read_file("/proc/self/statm", line, sizeof line - 1);
    parse_number(&field, 10);
    int64_t pages = parse_number(&field, 10);
    return (pages - (is_anonymous_only ? parse_number(&field, 10) : 0)) * page_bytes();
}

int64_t current_rss_bytes(void) { return resident_bytes(false); }
int64_t current_anonymous_bytes(void) { return resident_bytes(true); }

static bool parse_kib_field(const char *line, const char *name, int64_t *size_bytes) {
    if (strncmp(line, name, strlen(name)))
        return false;
    line += strlen(name);
    *size_bytes = parse_number(&line, 10) * 1024;
    return true;
}

// getrusage would include what the process held before its exec. The list of groups comes first, and has any length.
struct rss read_rss_and_peak(void) {
    enum { LINE_BYTES = 32 }; // enough for those that are wanted
    struct rss rss = {0};
    char chunk[1024], line[LINE_BYTES];
    long file = SYSCALL(openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC), size_bytes;
    if (file < 0)
        return rss;
    bool is_whole = false;
    for (size_t length = 0; !is_whole && (size_bytes = SYSCALL(read, file, chunk, sizeof chunk)) > 0;) {
        for (const char *letter = chunk; letter < chunk + size_bytes; letter++) {
            line[length] = *letter == '\n' ? 0 : *letter;
            length += length < LINE_BYTES - 1;
            if (*letter != '\n')
                continue;
            length = 0;
            parse_kib_field(line, "VmHWM:", &rss.peak_bytes);
            parse_kib_field(line, "VmRSS:", &rss.current_bytes);
            parse_kib_field(line, "RssAnon:", &rss.anonymous_bytes);
            parse_kib_field(line, "RssFile:", &rss.file_bytes);
            is_whole |= parse_kib_field(line, "RssShmem:", &rss.shared_bytes);
        }
    }
    SYSCALL(close, file);
    return rss;
}

uint64_t file_size_limit_bytes(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    SYSCALL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    return limit.rlim_cur;
}
