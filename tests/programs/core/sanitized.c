// Drives the core from several threads with made-up addresses, so that a sanitizer can keep its own malloc.
// Usage: sanitized CONFIG STATE. It prints the bytes and blocks that it leaves live.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "heap/mappings.h"
#include "stacks/modules.h"
#include "heap/record.h"
#include "heap/sampling.h"

enum { THREADS = 4, WAVES = 3, STEPS = 12000, SLOTS = 512, SLOT_BYTES = 1 << 18 };

static char **paths;
static struct {
    pthread_mutex_t lock;
    size_t size_bytes;
} slots[SLOTS];

int host_open_state(struct hs_config *config) {
    return read_file(paths[1], config, sizeof *config) ? open(paths[2], O_RDWR | O_CREAT, 0600) : -1;
}

void *host_find_next(const char *name) { return dlsym(RTLD_NEXT, name); }

// The sanitizer keeps its own mmap too.
void mmap_hooks_init(void) {}
void record_early_arenas(void) {}

static void mapping_step(uint64_t random, const struct caller *caller) {
    struct thread *thread = enter_core();
    if (!thread)
        return;
    uint32_t stack = capture_stack(thread, caller);
    uintptr_t start = (1 + random % 64) * page_bytes();
    if (mappings_lock()) {
        struct span span = {start, start + (1 + random % 7) * page_bytes()};
        mappings_add(thread, span, random & 64 ? stack : 0, HS_MAPPED);
        mappings_unlock();
    }
    if (random % 20 == 0)
        thread_label_rename(thread, random & 128 ? "odd" : "even", 3, NAMED_BY_SYSTEM_CALL);
    if (random % 50 == 0)
        events_take_named_snapshot("named", 5);
    forget_unloaded_modules();
    leave_core();
}

__attribute__((noinline)) static void step(uint64_t random) {
    size_t index = random % SLOTS, size_bytes = 1 + (random >> 16) % (random >> 9 & 15 ? 2000 : SLOT_BYTES - 64);
    void *address = (void *)((1 + index) * SLOT_BYTES);
    enum domain domain = index % 2 ? DOMAIN_MALLOC : DOMAIN_PYTHON;
    pthread_mutex_lock(&slots[index].lock);
    if (!slots[index].size_bytes) {
        if (!passes_unsampled(size_bytes))
            record_allocation(domain, address, size_bytes, CALLER);
    } else if (random >> 13 & 3) {
        if (!is_unsampled(address))
            record_free(domain, address);
        size_bytes = 0;
    } else {
        struct old_block old;
        record_before_resize(&old, domain, address);
        record_after_resize(&old, domain, address, size_bytes, false, CALLER);
    }
    slots[index].size_bytes = size_bytes;
    pthread_mutex_unlock(&slots[index].lock);
    if (random % 31 == 0)
        mapping_step(random >> 8, CALLER);
}

// Two call sites at each level make many stacks, and some are too deep to keep whole.
__attribute__((noinline)) static unsigned descend(uint64_t random, int levels) {
    if (!levels)
        return step(random), 0;
    return random >> (30 + levels % 12) & 1 ? descend(random, levels - 1) * 3 + 1 : descend(random, levels - 1) ^ 5;
}

static void *work(void *seed) {
    uint64_t random = 88172645463325252u + (uintptr_t)seed;
    for (int steps = STEPS; steps; steps--) {
        random ^= random << 13, random ^= random >> 7, random ^= random << 17;
        seed = (char *)seed + !descend(random, random >> 58);
    }
    return seed;
}

int main(int argc, char **argv) {
    paths = argv;
    for (uintptr_t wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        for (uintptr_t index = 0; index < THREADS; index++)
            pthread_create(&threads[index], NULL, work, (void *)(1 + wave * THREADS + index));
        for (int index = 0; index < THREADS; index++)
            pthread_join(threads[index], NULL);
    }
    size_t size_bytes = 0, blocks = 0;
    for (int index = 0; index < SLOTS; index++)
        size_bytes += slots[index].size_bytes, blocks += slots[index].size_bytes > 0;
    printf("%zu %zu\n", size_bytes, blocks);
}
