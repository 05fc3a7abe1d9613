// The copy's address space: what is mapped, and which pages were ever written.
#pragma once

#include "holders/frozen.h"

extern size_t region_count; // of `workspace->regions`, which are the readable ones, in order

// Before the copy maps memory of its own.
void regions_read(void);
// NULL if the address cannot be read.
const struct region_of_memory *region_at(uintptr_t address);

// Visits the parts of the span that may hold more than zeros, in order.
void visit_written_parts(struct span span, void (*visit)(struct span part, void *argument), void *argument);
