// The roots outside the heap: variables, threads, and whatever else the program has mapped.
#pragma once

#include "base/loader.h"

// Lists the modules and the threads.
void native_roots_find(void);

// Globals and thread-locals: those of the executable, or those of the libraries.
void native_roots_claim_variables(bool of_executable);
void native_roots_claim_threads(void);
// All other memory but the allocators' own, where only freed blocks could point to anything.
void native_roots_claim_rest(void);
void native_roots_leave_out(struct span span);
