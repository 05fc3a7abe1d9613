// What the core needs from the kernel. Nothing here allocates, changes errno or is a cancellation point.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline))
#define EXPORTED __attribute__((visibility("default")))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

// A variable that is zeroed whenever a session starts, as it does in a forked child.
#define PER_SESSION __attribute__((section("hs_session")))

// Returns the negated error number on failure.
#define SYSCALL(name, ...) SYSCALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                                                  \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
long system_call(long number, long a, long b, long c, long d, long e, long f);
// NULL until the program installs a seccomp filter. A call that it refuses fails with EPERM and is never made.
extern bool (*system_call_guard)(long number, const long arguments[6]);

static inline bool call_failed(long result) { return (unsigned long)result > -4096UL; }

struct signal_mask {
    uint64_t signals;
    bool is_saved;
};
struct signal_mask block_signals(void);
void restore_signals(struct signal_mask mask);

int64_t clock_ns(void);
void sleep_ns(int64_t duration_ns);
size_t page_bytes(void);
size_t whole_pages(size_t size_bytes);
bool is_readable(uintptr_t address);

// Reads up to `room` bytes and returns how many; 0 on failure.
size_t read_file(const char *path, void *buffer, size_t room);
// Like stpcpy, it returns the end of what it wrote, where it also puts a zero byte.
char *append_number(char *text, uint64_t number);
// Skips leading blanks and leaves `*text` after the digits.
uint64_t parse_number(const char **text, unsigned base);

int64_t current_rss_bytes(void);
int64_t current_anonymous_bytes(void);
// Slower than `current_rss_bytes`.
struct rss {
    int64_t current_bytes, peak_bytes, anonymous_bytes, file_bytes, shared_bytes;
} read_rss_and_peak(void);

// Writing past it would cost the program a SIGXFSZ.
uint64_t file_size_limit_bytes(void);

#define MADV_POPULATE_WRITE 23 // Linux 5.14; older C libraries lack the name
