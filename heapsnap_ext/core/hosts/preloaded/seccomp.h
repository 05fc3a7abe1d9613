// Keeps the core's own system calls within the program's seccomp filters, which may kill it for any other.
#pragma once

#include <linux/filter.h>

#include "base/system.h"

void seccomp_before_strict_mode(void);
// Once the kernel has accepted the filter.
void seccomp_add_filter(const struct sock_fprog *program);
// Filters last through an exec, after which the core no longer knows them.
bool seccomp_allows_new_session(void);
