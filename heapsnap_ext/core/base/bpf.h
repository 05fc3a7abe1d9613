// Runs a seccomp filter, to learn what it would do with a system call. The supervisor runs this code too.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

// The filter is one that the kernel has accepted. Returns its SECCOMP_RET_ action.
uint32_t bpf_action(const struct sock_filter *filter, long number, const long arguments[6]);
// Whether it allows the calls that a session needs, and kills for none that it tries.
bool bpf_allows_session(const struct sock_filter *filter);
// Whether it also spares a process that heapsnap attaches to. Calls that only fail are no harm.
bool bpf_allows_attaching(const struct sock_filter *filter);
