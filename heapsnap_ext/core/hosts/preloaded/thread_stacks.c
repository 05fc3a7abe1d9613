// The hook for pthread_create, which maps a stack where the hook for mmap does not see it.
#include <pthread.h>

#include "heap/shortage.h"
#include "hooks/mmap.h"
#include "hooks/next.h"

// 0 if the program provides the stack.
static size_t stack_bytes_of(const pthread_attr_t *attributes) {
    pthread_attr_t defaults;
    if (!attributes) {
        pthread_attr_init(&defaults);
        attributes = &defaults;
    }
    void *start;
    size_t size_bytes;
    pthread_attr_getstack(attributes, &start, &size_bytes);
    if ((uintptr_t)start + size_bytes) // glibc keeps the end, which is NULL unless it was set
        return 0;
    pthread_attr_getstacksize(attributes, &size_bytes);
    return size_bytes & -page_bytes();
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    size_t size_bytes = session.config.pages_as_heap ? 0 : stack_bytes_of(attributes);
    int error = NEXT(pthread_create)(thread, attributes, run, argument);
    if (error == EAGAIN && gives_up_tables_for(size_bytes))
        error = NEXT(pthread_create)(thread, attributes, run, argument);
    // A pthread_t points into the last page of its stack. The new thread may have freed the place where it was stored.
    uintptr_t within = !error && size_bytes && is_readable((uintptr_t)thread) ? LOAD(*thread) : 0;
    uintptr_t end = whole_pages(within + 1);
    if (within > size_bytes && is_readable(within))
        record_mapping((struct span){end - size_bytes, end}, HS_THREAD_STACK, CALLER);
    return error;
}
