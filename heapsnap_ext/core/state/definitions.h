// Numbers modules, functions, frames and labels, and logs what each number stands for.
#pragma once

#include "base/lock.h"
#include "state/layout.h"

// Also guards writes to every table that leads to a definition. Taken before the memory lock, and under no other.
extern struct lock definitions_lock;

// These need the lock. `definition_begin` returns the payload to fill, or NULL if there is no room.
void *definition_begin(enum hs_definition type, size_t payload_bytes);
void definition_commit(void);
// Commits the module or function that was begun, unless an equal one exists. Returns its number, or 0 past the limit.
uint32_t definition_commit_owner(void);
// Writes a stack's frames, of `definition_frame_bytes` each.
unsigned definition_frame_bytes(void);
void definition_write_frames(void *to, const uint32_t *frames, size_t count);
// Commits the stack or twin that was begun, and returns its number.
uint32_t definition_commit_stack(void);
uint32_t define_frame(uint32_t owner, uint32_t place);

// These take the lock.
bool define_record(enum hs_definition type, const void *payload, size_t payload_bytes);
uint32_t define_label(const char *text, size_t size_bytes);

// See heap/interruption.h.
void definitions_mend(void);
