// Mixes an allocator's own entry points with malloc's, from a library or linked in.
#include <stdlib.h>
#include <string.h>

#if defined(MIMALLOC)
#include <mimalloc.h>
#define OWN_MALLOC(size) mi_malloc_aligned(size, 64)
#define OWN_CALLOC mi_calloc
#define OWN_REALLOC mi_realloc
#define OWN_FREE(block, size) mi_free_size(block, size)
#elif defined(TCMALLOC)
#include <gperftools/tcmalloc.h>
#define OWN_MALLOC tc_malloc
#define OWN_CALLOC tc_calloc
#define OWN_REALLOC tc_realloc
#define OWN_FREE tc_free_sized
#else
#include <jemalloc/jemalloc.h>
#define OWN_MALLOC(size) mallocx(size, MALLOCX_ALIGN(64))
#define OWN_CALLOC(count, size) mallocx((count) * (size), MALLOCX_ZERO)
#define OWN_REALLOC(block, size) rallocx(block, size, 0)
#define OWN_FREE(block, size) sdallocx(block, size, 0)
#endif

#define KEEP __attribute__((noipa))

void *volatile sink;

KEEP void keep_tiny(void) { sink = OWN_CALLOC(1, 8), sink = malloc(16); }
KEEP void keep_own(void) { sink = OWN_MALLOC(1000); }
KEEP void keep_resized(void) { sink = reallocarray(OWN_REALLOC(malloc(10), 300), 5, 100); }
KEEP void give_back(void) { OWN_FREE(sink = malloc(3000), 3000), free(sink = OWN_CALLOC(20, 100)); }

KEEP void keep_aligned(void) {
    void *block;
    sink = posix_memalign(&block, 256, 700) ? NULL : block;
}

#ifdef MIMALLOC
KEEP void give_back_a_heap(void) {
    mi_heap_t *heap = mi_heap_new();
    for (int index = 0; index < 1000; index++)
        sink = mi_heap_malloc(heap, 5000);
    mi_heap_destroy(heap);
}
#else
#define give_back_a_heap()
#endif

int main(void) {
    for (int round = 0; round < 10000; round++)
        keep_tiny(), keep_own(), keep_resized(), keep_aligned(), give_back();
    give_back_a_heap();
}
