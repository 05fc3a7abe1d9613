// Its own operator new maps each block, and throws when it cannot. Blocks that come after that must still count.
#include <cstdio>
#include <cstdlib>
#include <new>
#include <sys/mman.h>

#define KEEP __attribute__((noipa))

void *volatile sink;

KEEP void *operator new(std::size_t size) {
    void *pages = mmap(nullptr, size + 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        throw std::bad_alloc();
    *static_cast<std::size_t *>(pages) = size + 16;
    return static_cast<char *>(pages) + 16;
}

#ifdef INLINED_DELETE
__attribute__((always_inline, used)) inline
#else
KEEP
#endif
void operator delete(void *block) noexcept {
    auto *pages = static_cast<std::size_t *>(block) - 2;
    munmap(pages, *pages);
}

KEEP void ask_too_much() { sink = operator new(1ULL << 60); }
KEEP void keep_new() { sink = operator new(30000); }
KEEP void keep_malloc() { sink = std::malloc(20000); }
KEEP void give_back() { operator delete(sink = operator new(500000)); }

int main() {
    try {
        ask_too_much();
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
    keep_new();
    keep_malloc();
    give_back();
}
