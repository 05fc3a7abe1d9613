// The roots that have Python's names: modules, their classes, and running frames.
#pragma once

#include "base/system.h"

enum whose { USERS, LIBRARIES };

// Finds the modules and the threads. Each module and class gets its own name, whoever else refers to it.
void python_roots_find(void);
void python_roots_claim_modules(enum whose whose);
void python_roots_claim_locals(enum whose whose);
// What running frames are still building, such as the list of a comprehension.
void python_roots_claim_temporaries(void);
