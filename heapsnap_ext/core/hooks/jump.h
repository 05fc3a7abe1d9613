// See jump.c.
#pragma once

// For a thread that is ending the process. If it has left a hook in a way that was not seen, as by an exception or
// setcontext, nothing of it was recorded since, and this marks the session as incomplete.
void notice_abandoned_hook(void);
