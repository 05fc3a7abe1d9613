// A library that allocates in each of the ways by which a call can reach malloc.
#include <dlfcn.h>
#include <heapsnap.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *volatile kept;
void *(*allocate_through_pointer)(size_t) = malloc;

__attribute__((constructor)) static void on_load(void) { kept = malloc(1000); }

void use_malloc(void) { kept = malloc(2000); }
void use_calloc(void) { kept = calloc(3, 1000); }
void use_realloc(void) { kept = realloc(malloc(10), 4000); }
void use_pointer(void) { kept = allocate_through_pointer(5000); }
void use_libc(void) { kept = strndup(memset((char[6000]){0}, 'x', 5999), 6000); }
void use_aligned(void) { kept = aligned_alloc(1000 + 24, 7168); }
void use_mmap(void) { kept = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
void use_free(void) { free(kept = malloc(1 << 20)); }
void use_header(void) { heapsnap_snapshot("from C"); }
int has_hook(void *real_malloc) { return (void *)malloc != real_malloc; }

void reload(const char *path, int times) {
    while (times--)
        dlclose(dlopen(path, RTLD_LAZY));
}

static int is_churning;
static pthread_t churners[3];

static void *churn(void *unused) {
    while (__atomic_load_n(&is_churning, __ATOMIC_RELAXED)) {
        void *volatile block = realloc(malloc(50), 5000);
        free(block);
    }
    return unused;
}

void start_churning(void) {
    is_churning = 1;
    for (int index = 0; index < 3; index++)
        pthread_create(&churners[index], NULL, churn, NULL);
}

void stop_churning(void) {
    __atomic_store_n(&is_churning, 0, __ATOMIC_RELAXED);
    for (int index = 0; index < 3; index++)
        pthread_join(churners[index], NULL);
}
