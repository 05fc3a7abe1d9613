// The hooks in front of CPython's allocators for objects and for memory. Its raw allocator is malloc.
#pragma once

void allocators_install(void);
// When an interpreter starts: from 3.12, each start puts CPython's own allocators back.
void allocators_forget_lost(void);
void allocators_remove(void);
