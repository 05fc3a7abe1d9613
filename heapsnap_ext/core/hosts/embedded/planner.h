// Has built-in allocators patched where there is no supervisor to plan it.
#pragma once

// For the modules that are loaded. Later ones are noticed as they come. The caller is outside the core.
void patch_allocators(void);
