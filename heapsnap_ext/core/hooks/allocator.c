// See allocator.h.
#include "hooks/allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>

#include "heap/blocks.h"
#include "hooks/next.h"

enum { GLIBC_GRANULE_BITS = 5 }; // its smallest chunk has 32 bytes

// clang-format off
#define EACH_FUNCTION(DO)                                                                                              \
    DO(free) DO(calloc) DO(malloc) DO(realloc) DO(posix_memalign) DO(aligned_alloc) DO(memalign) DO(valloc) DO(pvalloc)
// clang-format on

static bool is_finding;

// False for a call from within dlsym, which before glibc 2.34 allocates and copes with a failure.
static bool find_functions(void) {
    if (is_finding)
        return false;
    int saved_errno = errno;
    is_finding = true;
#define FIND(name) allocator.name = host_find_next(#name);
    EACH_FUNCTION(FIND)
    errno = saved_errno;
    return true;
}

static void *first_malloc(size_t size) { return find_functions() ? allocator.malloc(size) : NULL; }
static void first_free(void *block) { find_functions() ? allocator.free(block) : (void)0; }
static void *first_calloc(size_t count, size_t size) { return find_functions() ? allocator.calloc(count, size) : NULL; }
static void *first_realloc(void *old, size_t size) { return find_functions() ? allocator.realloc(old, size) : NULL; }
static void *first_valloc(size_t size) { return find_functions() ? allocator.valloc(size) : NULL; }
static void *first_pvalloc(size_t size) { return find_functions() ? allocator.pvalloc(size) : NULL; }

static int first_posix_memalign(void **block, size_t alignment, size_t size) {
    return find_functions() ? allocator.posix_memalign(block, alignment, size) : ENOMEM;
}

static void *first_aligned_alloc(size_t alignment, size_t size) {
    return find_functions() ? allocator.aligned_alloc(alignment, size) : NULL;
}

static void *first_memalign(size_t alignment, size_t size) {
    return find_functions() ? allocator.memalign(alignment, size) : NULL;
}

struct allocator allocator = {.malloc = first_malloc,
                              .free = first_free,
                              .calloc = first_calloc,
                              .realloc = first_realloc,
                              .posix_memalign = first_posix_memalign,
                              .aligned_alloc = first_aligned_alloc,
                              .memalign = first_memalign,
                              .valloc = first_valloc,
                              .pvalloc = first_pvalloc};

// An executable that only takes malloc's address has an undefined symbol for it, which stands for its PLT entry.
static bool executable_defines_malloc(void) {
    void *first = dlsym(RTLD_DEFAULT, "malloc");
    struct loaded_module module;
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;
    return first != allocator.malloc && loader_find((uintptr_t)first, &module) && !*module.name &&
           dladdr1(first, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol && symbol->st_shndx != SHN_UNDEF;
}

void allocator_init(void) {
    static bool is_known;
    if (ACQUIRE(is_known))
        return;
    find_functions();
    allocator.span = loader_span(allocator.malloc);
    allocator.is_glibc = span_holds(allocator.span, (uintptr_t)gnu_get_libc_version());
    allocator.is_overridden = executable_defines_malloc();
    if (allocator.is_glibc)
        malloc_granule_bits = GLIBC_GRANULE_BITS;
    PUBLISH(is_known, true);
}

void allocator_use_instead(uintptr_t function, const void *unpatched) {
#define REPLACE(name)                                                                                                  \
    if ((uintptr_t)allocator.name == function)                                                                         \
        PUBLISH(allocator.name, unpatched);
    EACH_FUNCTION(REPLACE)
}

// Every function takes up to three arguments in integer registers.
#define WRAPPER(name)                                                                                                  \
    static uintptr_t (*wrapped_##name)(uintptr_t, uintptr_t, uintptr_t); /* set once, before its wrapper is used */    \
    static uintptr_t inside_##name(uintptr_t first, uintptr_t second, uintptr_t third) {                               \
        bool was_inside = this_thread.inside;                                                                          \
        this_thread.inside = true;                                                                                     \
        uintptr_t result = wrapped_##name(first, second, third);                                                       \
        this_thread.inside = was_inside;                                                                               \
        return result;                                                                                                 \
    }
EACH_FUNCTION(WRAPPER)

void allocator_mark_calls_as_inside(void) {
#define WRAP(name)                                                                                                     \
    wrapped_##name = (void *)allocator.name;                                                                           \
    PUBLISH(allocator.name, (void *)inside_##name);
    EACH_FUNCTION(WRAP)
}
