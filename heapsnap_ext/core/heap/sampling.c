// See sampling.h.
#include "heap/sampling.h"

#include "heap/threads.h"

// From one picked byte to the next.
static uint64_t next_distance(struct thread *thread) {
    uint64_t window_bytes = session.config.sample_bytes, position = 1 + next_random(&thread->random) % window_bytes;
    uint64_t distance = thread->window_rest + position;
    thread->window_rest = window_bytes - position;
    return distance;
}

uint32_t count_samples(struct thread *thread, uint64_t size_bytes) {
    uint64_t window_bytes = session.config.sample_bytes, distance = this_thread.sample_budget + thread->sample_reserve;
    if (!thread->random) {
        thread->random = clock_ns() ^ (uint64_t)thread->tid << 40;
        thread->window_rest = 0;
        distance = next_distance(thread);
    }
    uint32_t samples = 0;
    for (; distance <= size_bytes; samples++)
        distance += next_distance(thread);
    distance -= size_bytes;
    // The budget is at most a window, so that no block of that size passes unseen.
    this_thread.sample_budget = distance < window_bytes ? distance : window_bytes;
    thread->sample_reserve = distance - this_thread.sample_budget;
    return samples;
}
