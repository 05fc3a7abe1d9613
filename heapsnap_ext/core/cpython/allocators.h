// The hooks in front of CPython's allocators for objects and for memory. Its raw allocator is malloc.
#pragma once

void allocators_install(void);
void allocators_remove(void);
