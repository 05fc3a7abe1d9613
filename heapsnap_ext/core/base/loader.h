// Asks the dynamic loader which module holds an address.
#pragma once

#include <link.h>

#include "base/system.h"

struct span {
    uintptr_t start, end;
};

HOT bool span_holds(struct span span, uintptr_t address) { return address - span.start < span.end - span.start; }

struct loaded_module {
    struct span span;
    uintptr_t bias;
    const char *name; // empty for the executable
    const ElfW(Phdr) *segments;
    size_t segment_count;
};

struct build_id {
    const uint8_t *bytes;
    size_t size_bytes; // 0 if the module has none
};

// Looks symbols up, so it may allocate.
void loader_init(void);
// Before glibc 2.35 this takes the loader's lock, so the caller holds none of the core's.
bool loader_find(uintptr_t address, struct loaded_module *module);
// Empty if no module holds the address.
struct span loader_span(const void *address);
const ElfW(Phdr) *loader_segment(const struct loaded_module *module, uint32_t type);
struct loaded_module loader_describe(const struct dl_phdr_info *info);
struct build_id loader_build_id(const struct loaded_module *module);
bool is_cxx_runtime(const struct loaded_module *module);
