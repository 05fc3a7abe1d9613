// Starts and ends sessions for a host, which is what loaded the core: preloaded/ or embedded/.
#pragma once

#include "state/session.h"

// Each host defines this. It fills the configuration and returns an empty file, or a negative number if this process
// is not to be recorded.
int host_open_state(struct hs_config *config);

// The caller is busy for these two. `session_end` waits for the other threads and releases everything.
bool session_start(void);
void session_end(void);
