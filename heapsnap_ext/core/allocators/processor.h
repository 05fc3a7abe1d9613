// What patching needs from a processor. x86_64.c and aarch64.c define it, and on any other nothing is patched.
#pragma once

#include "base/system.h"

#if defined(__x86_64__)
#define CAN_PATCH 1
// A gate is a jump to itself. It holds threads back while the rest of a jump is written.
enum { JUMP_BYTES = 5, GATE_BYTES = 2, GATE = 0xfeeb, REACH_BITS = 31 };
#elif defined(__aarch64__)
#define CAN_PATCH 1
enum { JUMP_BYTES = 4, GATE_BYTES = 0, GATE = 0, REACH_BITS = 27 };
#else
#define CAN_PATCH 0
enum { JUMP_BYTES = 4, GATE_BYTES = 0, GATE = 0, REACH_BITS = 0 };
#endif

// Every entry's code leads here. It calls `call_begin`, the function and `call_end`. The caller finds all registers as
// the function left them, since a compiler may rely on those that it does not touch.
void entry_hook(void);
// Whether KEEPS_REGISTERS can be honoured.
bool can_keep_registers(void);
// The bytes of a jump, least significant first.
uint64_t jump_code(uintptr_t from, uintptr_t to);
// Where the jump at this address goes; 0 if there is none.
uintptr_t jump_target(uintptr_t from);
