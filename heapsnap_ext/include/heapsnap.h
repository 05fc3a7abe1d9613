/* Annotations for C and C++ programs. Without the profiler each one loads a word, finds it zero and does nothing.
 *
 *     cc -I"$(heapsnap --include-dir)" prog.c
 *
 * There is nothing to link. Any thread may call them, and they leave errno alone. Defining HEAPSNAP_DISABLE, or
 * building for a system other than Linux, removes them. */
#ifndef HEAPSNAP_H
#define HEAPSNAP_H

#include <stddef.h>

#ifdef __GNUC__
#define HEAPSNAP_INLINE_ static __inline__ __attribute__((always_inline, unused))
#else
#define HEAPSNAP_INLINE_ static inline
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Programs keep these numbers once they are built, so they never change. */
enum heapsnap_request_ {
    HEAPSNAP_SNAPSHOT_ = 1,
    HEAPSNAP_PAUSE_ = 2,
    HEAPSNAP_RESUME_ = 3,
    HEAPSNAP_POOL_ALLOC_ = 4,
    HEAPSNAP_POOL_FREE_ = 5,
    HEAPSNAP_POOL_CLEAR_ = 6
};

typedef void heapsnap_handler_(int request, const void *first, const void *second, size_t size_bytes);

#if defined(__linux__) && defined(__GNUC__) && !defined(HEAPSNAP_DISABLE)

/* Only the profiler defines heapsnap_annotate. Without -fPIC or -fPIE a compiler would have the linker settle a weak
 * symbol's address as zero for good, so the load from the global offset table is spelt out. */
#if defined(__x86_64__) && defined(__LP64__)
#define HEAPSNAP_FIND_(handler)                                                                                        \
    __asm__ __volatile__(".weak heapsnap_annotate\n\t"                                                                 \
                         "{movq heapsnap_annotate@GOTPCREL(%%rip), %0|mov %0, heapsnap_annotate@GOTPCREL[rip]}"        \
                         : "=r"(handler))
#elif defined(__aarch64__) && defined(__LP64__)
#define HEAPSNAP_FIND_(handler)                                                                                        \
    __asm__ __volatile__(".weak heapsnap_annotate\n\t"                                                                 \
                         "adrp %0, :got:heapsnap_annotate\n\t"                                                         \
                         "ldr %0, [%0, :got_lo12:heapsnap_annotate]"                                                   \
                         : "=r"(handler))
#else
extern heapsnap_handler_ heapsnap_annotate __attribute__((weak, visibility("default")));
#define HEAPSNAP_FIND_(handler) handler = heapsnap_annotate
#endif

#define HEAPSNAP_SEND_(request, first, second, size_bytes)                                                             \
    do {                                                                                                               \
        const void *heapsnap_first_ = (first), *heapsnap_second_ = (second);                                           \
        size_t heapsnap_size_ = (size_bytes);                                                                          \
        heapsnap_handler_ *heapsnap_found_;                                                                            \
        HEAPSNAP_FIND_(heapsnap_found_);                                                                               \
        if (heapsnap_found_) {                                                                                         \
            heapsnap_found_(request, heapsnap_first_, heapsnap_second_, heapsnap_size_);                               \
            __asm__ __volatile__(""); /* not a tail call, which would hide the caller */                               \
        }                                                                                                              \
    } while (0)

#else
#define HEAPSNAP_SEND_(request, first, second, size_bytes) ((void)(first), (void)(second), (void)(size_bytes))
#endif

/* Puts a snapshot with this name into the profile. It is never thinned out. */
HEAPSNAP_INLINE_ void heapsnap_snapshot(const char *label) { HEAPSNAP_SEND_(HEAPSNAP_SNAPSHOT_, label, label, 0); }

/* While paused, no thread's new blocks are recorded; frees of recorded blocks still are. Pauses nest. */
HEAPSNAP_INLINE_ void heapsnap_pause(void) { HEAPSNAP_SEND_(HEAPSNAP_PAUSE_, "", "", 0); }
HEAPSNAP_INLINE_ void heapsnap_resume(void) { HEAPSNAP_SEND_(HEAPSNAP_RESUME_, "", "", 0); }

/* Reports a block that an allocator of the program's own has handed out. `pool` is any address that names its pool.
 *
 * A block that lies within memory from malloc or new takes its bytes from the stack that allocated that memory, and is
 * freed with it. Other blocks add to the heap. This is a macro so that the block's stack ends at the caller's line. */
#define heapsnap_pool_alloc(pool, block, size_bytes) HEAPSNAP_SEND_(HEAPSNAP_POOL_ALLOC_, pool, block, size_bytes)

HEAPSNAP_INLINE_ void heapsnap_pool_free(const void *pool, const void *block) {
    HEAPSNAP_SEND_(HEAPSNAP_POOL_FREE_, pool, block, 0);
}

/* Frees all of the pool's blocks at once. */
HEAPSNAP_INLINE_ void heapsnap_pool_clear(const void *pool) { HEAPSNAP_SEND_(HEAPSNAP_POOL_CLEAR_, pool, pool, 0); }

#ifdef __cplusplus
}
#endif

#endif
