// Gives each instruction of a code object its frame: the function and the line.
#pragma once

#include "base/system.h"

extern uint32_t code_generation; // rises when a known code object dies, as its address may be reused

// `index` counts code units. The code object must be alive.
uint32_t frame_of_instruction(const void *code, size_t index);
void watch_code_objects(void);
bool is_import_machinery(const void *file, size_t size_bytes);
