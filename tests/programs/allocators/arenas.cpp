// An arena that takes chunks from malloc and cannot include heapsnap.h. Its errors leave by longjmp.
#include <csetjmp>
#include <cstdlib>

#define KEEP __attribute__((noipa))

static std::jmp_buf on_error;
void *volatile sink;

namespace store {
struct Arena {
    char *chunk = nullptr;
    std::size_t used = 0;

    KEEP void *get(std::size_t size) {
        if (size > 1000000)
            std::longjmp(on_error, 1);
        chunk = chunk ? chunk : static_cast<char *>(std::malloc(1000000));
        return chunk + (used += size) - size;
    }
    KEEP void *get_array(std::size_t count, std::size_t size) { return sink = get(count * size); }
    KEEP void reset() { used = 0; }
};
KEEP void *grow(void *block, Arena *arena, std::size_t size) { return sink = arena->get(size); }
KEEP void put(void *block) { sink = block; }
} // namespace store

static store::Arena kept, scratch, dropped;

KEEP void keep_rows() { sink = kept.get_array(30, 1000); }
KEEP void keep_grown() { sink = store::grow(kept.get(100), &kept, 5000); }
KEEP void give_back() { store::put(kept.get(7000)); }
KEEP void fill_scratch() { sink = scratch.get(90000); }
KEEP void fill_dropped() { sink = dropped.get(80000); }

int main() {
    if (!setjmp(on_error))
        kept.get(2000000);
    keep_rows();
    keep_grown();
    give_back();
    fill_scratch();
    scratch.reset();
    fill_dropped();
    std::free(dropped.chunk);
}
