// Tells cheaply whether a module may have an allocator built in, by the query in the session's configuration.
#pragma once

#include "base/loader.h"

// The query's strings, in order. Terms follow them, up to an empty one.
enum query_part { QUERY_CACHE_FOLDER, QUERY_PYTHON, QUERY_RELEASE, QUERY_NAMED_ALLOCATORS, QUERY_TERMS };
const char *query_part(enum query_part part);

// False for most libraries, without opening their files.
bool search_is_worthwhile(const struct loaded_module *module);

// A module's symbols, in its mapped file.
struct symbols {
    const ElfW(Sym) *first;
    size_t count, name_bytes;
    const char *names;
};

// The full table if the file has one, or else the dynamic one. Empty if the file is damaged.
struct symbols search_symbols(const char *file, size_t file_bytes);
bool search_finds_allocator(struct symbols symbols);
