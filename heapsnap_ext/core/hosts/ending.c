// See ending.h.
#include "hosts/ending.h"

#include <stdlib.h>

#include "heap/footprint.h"
#include "holders/scans.h"
#include "hooks/jump.h"
#include "state/session.h"

void note_ending(enum hs_ending ending, int exit_status) {
    struct hs_header *header = session_own_header();
    if (!header)
        return;
    int64_t end_ns = ending == HS_NOT_ENDED ? 0 : clock_ns(); // measuring is not part of the program's run
    if (ending == HS_EXITED)
        notice_abandoned_hook();
    if (ending != HS_NOT_ENDED) {
        if (ending != HS_DETACHED && enter_core()) { // a process that runs on is measured from outside, with no pause
            footprint_note_end();
            leave_core();
        }
        struct rss rss = read_rss_and_peak();
        STORE(header->end_rss_bytes, rss.current_bytes);
        if (rss.peak_bytes > LOAD(header->peak_rss_bytes))
            STORE(header->peak_rss_bytes, rss.peak_bytes);
    }
    STORE(header->memory.has_ended, ending == HS_EXITED || ending == HS_EXECED);
    STORE(header->end_ns, end_ns);
    scans_before_ending(ending);
    STORE(header->exit_status, exit_status & 0xff);
    STORE(header->ending, ending);
}

static void on_normal_exit(int status, void *unused) { note_ending(HS_EXITED, status); }

void note_normal_exits(void) { on_exit(on_normal_exit, NULL); }
