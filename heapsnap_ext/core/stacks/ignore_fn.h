// --ignore-fn: asks the supervisor, which has the symbols, what a frame's function is.
#pragma once

#include "base/system.h"

// May wait for the supervisor, so the caller holds no lock.
bool is_ignored_stack(const uint32_t *frames, uint32_t length);
