// See exec.c.
#pragma once

// Looks up what the hooks forward to, since a vfork child cannot.
void exec_hooks_init(void);
int exec_path(const char *path, char *const *arguments, char *const *environment);
