// A hash for short runs of bytes, where speed matters little.
#pragma once

#include "base/system.h"

// FNV-1a. `hash` is that of the bytes before these, or any seed.
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size_bytes) {
    hash ^= 0xcbf29ce484222325;
    for (const uint8_t *byte = bytes; size_bytes--; byte++)
        hash = (hash ^ *byte) * 0x100000001b3;
    return hash;
}
