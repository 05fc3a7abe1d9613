// See footprint.h.
#include "heap/footprint.h"

#include <sys/resource.h>

#include "base/memory.h"
#include "heap/mappings.h"
#include "heap/unseen.h"
#include "state/questions.h"
#include "state/store.h"

enum { LEAST_UNEXPLAINED_BYTES = 8 << 20, UNEXPLAINED_SHARE = 25, LEAST_SHARED_BYTES = 16 << 20 };

extern void *__curbrk;

void footprint_note_start(bool malloc_is_glibc) {
    store.header->memory = (struct hs_memory){.shadow_leaves = (uintptr_t)&shadow_leaves,
                                              .hashed_blocks = (uintptr_t)&hashed_blocks,
                                              .first_break = whole_pages(program_break()),
                                              .glibc_break = (uintptr_t)&__curbrk,
                                              .start_anonymous_bytes = current_anonymous_bytes(),
                                              .malloc_granule_bits = malloc_granule_bits,
                                              .is_glibc = malloc_is_glibc};
}

static size_t resident_part(void *start, size_t size_bytes) {
    return resident_bytes_in((struct span){(uintptr_t)start, (uintptr_t)start + whole_pages(size_bytes)});
}

// To copy a parent's page takes a fault, and changes none of the counts.
static bool may_have_copied_much(const struct hs_memory *memory) {
    struct rusage usage = {0};
    int64_t gained_bytes = memory->end.anonymous_bytes - memory->start_anonymous_bytes;
    return store.header->flags & HS_FORKED && memory->start_anonymous_bytes >= LEAST_SHARED_BYTES &&
           !SYSCALL(getrusage, RUSAGE_SELF, &usage) &&
           usage.ru_minflt * (int64_t)page_bytes() - gained_bytes >= LEAST_SHARED_BYTES;
}

static bool is_worth_a_survey(const struct hs_memory *memory) {
    const struct hs_totals *totals = &store.header->ledger.totals;
    int64_t known_bytes = memory->start_anonymous_bytes + memory->end_profiler_bytes + LOAD(memory->unseen_bytes) +
                          LOAD(totals->heap_bytes) + LOAD(totals->extra_bytes);
    // Too little is resident if blocks were never touched, and they may hide as much other memory.
    int64_t unexplained_bytes = __builtin_llabs(memory->end.anonymous_bytes - known_bytes);
    return (memory->end.anonymous_bytes >= LEAST_UNEXPLAINED_BYTES && unexplained_bytes >= LEAST_UNEXPLAINED_BYTES &&
            unexplained_bytes >= memory->end.anonymous_bytes / UNEXPLAINED_SHARE) ||
           LOAD(memory->shared_object_bytes) >= LEAST_SHARED_BYTES || may_have_copied_much(memory);
}

void footprint_note_end(void) {
    struct hs_memory *memory = &store.header->memory;
    if (session.config.pages_as_heap)
        return;
    unseen_measure();
    if (mappings_lock()) {
        memory->end_profiler_bytes = memory_sum(resident_part);
        mappings_unlock();
    }
    struct rss rss = read_rss_and_peak();
    memory->end = (struct hs_resident){rss.anonymous_bytes, rss.file_bytes, rss.shared_bytes, rss.peak_bytes};
    if (is_worth_a_survey(memory))
        question_ask(HS_ASK_SURVEY, NULL, 0, NULL, 0);
    STORE(memory->has_ended, true);
}
