// Knows each return address's module, frame number and unwinding rule.
#pragma once

#include "base/arch/arch.h"
#include "base/loader.h"
#include "base/table.h"
#include "stacks/cfi.h"

extern NEAR struct table rules_by_address; // written under the definitions' lock
extern NEAR uint32_t module_generation;    // rises when a module is unloaded

union rule learn_rule(uintptr_t return_address);

HOT union rule rule_for(uintptr_t return_address) {
    union rule rule = {.word = table_find(&rules_by_address, return_address)};
    return LIKELY(rule.word) ? rule : learn_rule(return_address);
}

// Whether a word that was found by guessing can be a return address.
bool is_in_code(uintptr_t address);
// For any address in a module, also one of data; 0 for others. The caller is in the core and holds no lock.
uint32_t frame_of_address(uintptr_t address);

// Other code may come to stand at an unloaded module's addresses.
void forget_unloaded_modules(void);

// For a module whose code is on the caller's stack. It may wait for the supervisor. allocators/modules.c defines it.
void allocators_notice_module(const struct loaded_module *module);
