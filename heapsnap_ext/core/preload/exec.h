// See exec.c.
#pragma once

// Looks up what the hooks forward to, since a vfork child cannot.
void exec_hooks_init(void);
