// The sorted table of mapped ranges in the state file. All of it needs the mappings' lock.
#pragma once

#include "base/system.h"
#include "state/layout.h"

size_t range_count(void);
const struct hs_range *range_at(size_t index);
// The index of the first range that ends after the address.
size_t ranges_search(uintptr_t address);
// Puts `added` ranges in the place of `removed` ones. False if there is no room.
bool ranges_splice(size_t index, size_t removed, const struct hs_range *pieces, size_t added);
// False if a signal handler has interrupted a splice.
bool ranges_are_whole(void);
