// --stacks: notes how much of its stack a thread uses, whenever it allocates or frees.
#pragma once

#include "heap/threads.h"

void record_stack_use(struct thread *thread, uintptr_t sp);
