// --sample: picks one byte at random from each window of so many allocated bytes.
//
// A block stands for a window's worth of bytes for each picked byte in it, which is unbiased, and varies less than
// independent picks would. A block as large as a window stands for itself.
#pragma once

#include "state/session.h"

// Whether an allocation can go straight to the allocator. Without --sample the budget stays 0.
HOT bool passes_unsampled(size_t size_bytes) {
    if (size_bytes >= this_thread.sample_budget)
        return false;
    this_thread.sample_budget -= size_bytes;
    return true;
}

// SplitMix64.
static inline uint64_t next_random(uint64_t *state) {
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

// How many picked bytes lie in a block that is smaller than a window: at most 2.
uint32_t count_samples(struct thread *thread, uint64_t size_bytes);
