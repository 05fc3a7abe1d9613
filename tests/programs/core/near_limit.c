// Fills 95% of a limit with small blocks, and ends with 1 if one is refused.
// Usage: near_limit address|locked malloc|calloc|realloc|aligned|mmap|mremap
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

void *volatile sink;

__attribute__((noipa)) static void *small_block(void) { return sink = malloc(120); }

static void *large_block(const char *how, size_t size) {
    void *block = NULL;
    if (!strcmp(how, "mmap") || !strcmp(how, "mremap")) {
        block = mmap(NULL, how[1] == 'm' ? size : 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block != MAP_FAILED)
            block = mremap(block, how[1] == 'm' ? size : 4096, size, MREMAP_MAYMOVE);
        return block == MAP_FAILED ? NULL : block;
    }
    if (!strcmp(how, "aligned"))
        return posix_memalign(&block, 64, size) ? NULL : block;
    if (!strcmp(how, "realloc"))
        return realloc(sink, size);
    return !strcmp(how, "calloc") ? calloc(1, size) : malloc(size);
}

int main(int argc, char **argv) {
    int is_locked = !strcmp(argv[1], "locked");
    struct rlimit limit;
    getrlimit(is_locked ? RLIMIT_MEMLOCK : RLIMIT_AS, &limit);
    for (int count = 0; count < 100; count++)
        small_block();
    if (is_locked && mlockall(MCL_CURRENT | MCL_FUTURE))
        return 2;
    size_t room = (limit.rlim_cur - (4 << 20)) / 10; // less the program and its libraries
    for (size_t taken = 0; taken < 8 * room; taken += 128)
        if (!small_block())
            return 1;
    return !(sink = large_block(argv[2], room + room / 2));
}
