// See mmap.c.
#pragma once

// Looks up what the hooks forward to. Until then they call the kernel.
void mmap_hooks_init(void);
