# What Cython uses of core/state.h and core/ledger.h. The C compiler takes the layout from those.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from heapsnap_ext.collect.mapped cimport hs_memory, hs_site, total_unseen_bytes


cdef extern from "state/ledger.h" nogil:
    const uint64_t HS_MAGIC
    const char *HS_STATE_VARIABLE
    const char *HS_CONFIG_FILE

    enum:
        HS_STACK_BITS, HS_RING_EVENTS, HS_KEPT_FAILURES, HS_SKIP_BYTES
        HS_QUERY_BYTES, HS_REFUSAL_BYTES
        HS_FRAME_HIDDEN, HS_FRAME_CUT, HS_FRAME_UNKNOWN, HS_FRAME_IMPORT, HS_FRAME_INTERPRETER, HS_FIRST_FRAME
        HS_STACK_NONE, HS_STACK_IGNORED, HS_STACK_CUT, HS_FIRST_STACK
        HS_DEFINE_STACK, HS_DEFINE_FRAME, HS_DEFINE_MODULE, HS_DEFINE_FUNCTION, HS_DEFINE_LABEL, HS_DEFINE_COMMAND
        HS_DEFINE_SCAN
        HS_DEFINE_CHILD, HS_DEFINE_TWIN, HS_DEFINE_THREAD, HS_THREAD_LABELS, HS_CHURN
        HS_DEFINITIONS, HS_COUNTERS, HS_HISTORY, HS_SNAPSHOTS, HS_RANGES, HS_SITES, HS_RINGS, HS_REGION_COUNT
        HS_JOURNAL, HS_JOURNAL_ENTRIES, HS_MESSAGES
        HS_EXITED, HS_EXECED, HS_DETACHED
        HS_STOP_NO_ROOM, HS_STOP_STUCK, HS_STOP_ABANDONED
        HS_COUNT_IT, HS_ASK_ABOUT_CALLER, HS_IGNORE_IT
        HS_UNSEEN_NAMESPACE, HS_UNKNOWN_PYTHON, HS_TOO_MANY_STACKS, HS_UNANSWERED, HS_FORKED, HS_OPEN_FREE_LISTS
        HS_TRACEMALLOC, HS_TRACES_CLEARED, HS_LOST_CHILDREN

    struct hs_config:
        uint64_t magic, sample_bytes
        uint32_t depth, max_snapshots, max_stacks, heap_admin_bytes, alignment_bytes
        int32_t supervisor_pid, root_pid
        bint by_wall_time, heap, stacks, pages_as_heap, native, trace_children, has_ignore_fns, beside_tracemalloc
        bint cycles_are_synchronised
        uint8_t holders
        char allocator_query[HS_QUERY_BYTES]
        char skip_patterns[HS_SKIP_BYTES]

    struct hs_stack_record:
        uint32_t path
        uint16_t shared, window

    unsigned hs_frame_bytes(uint64_t frame_count)

    struct hs_twin_record:
        uint32_t stack, thread_label

    struct hs_module_record:
        uint64_t size_bytes, mtime_ns, first_address
        uint8_t build_id_bytes
        uint8_t build_id[39]

    struct hs_child_record:
        uint64_t reaped_ns
        int32_t pid, wait_status

    struct hs_event:
        uint64_t stamp
        uint32_t stack

    struct hs_ring:
        uint64_t head, tail
        hs_event events[HS_RING_EVENTS]

    struct hs_amount:
        int64_t size_bytes, blocks

    struct hs_counter:
        hs_amount live, allocated, at_peak
        uint32_t peak_epoch, churn

    struct hs_churn:
        hs_amount temporary, regrown
        int64_t timed_blocks, live_timed_blocks, clock_ns
        double lived_ns

    struct hs_history_entry:
        uint32_t stack, segment
        hs_amount opening

    struct hs_totals:
        int64_t time, heap_bytes, extra_bytes, stack_bytes

    struct hs_readings:
        int64_t clock_ns, rss_bytes, mapped_bytes, unseen_bytes

    struct hs_snapshot:
        uint32_t segment, label
        hs_totals totals
        hs_readings readings

    struct hs_undo:
        uint32_t stack

    struct hs_ledger:
        hs_totals totals
        hs_undo undo
        int64_t interval, start_ns
        uint64_t history_count, segment_start
        uint32_t peak_epoch, churn_count, segment, snapshot_count, periodic_limit, thinning_mark
        bint by_wall_time
        hs_readings readings
        hs_snapshot peak

    struct hs_failure:
        uint64_t stack, size_bytes

    struct hs_message:
        uint32_t number, kind, size_bytes, room_bytes

    struct hs_header:
        uint32_t named_allocators
        char allocator_refusals[HS_REFUSAL_BYTES]
        uint64_t magic, ring_stride_bytes, definition_words, lost_blocks, failure_count, batch_sequence
        uint64_t wanted_file_bytes, granted_file_bytes
        int64_t attached_rss_bytes, journal_until_ns
        uint64_t journal_count
        hs_message question, answer
        int32_t pid, parent_pid
        uint32_t stack_count, ring_count, range_count, site_count
        uint32_t flags, ending, exit_status, stop_reason, detached
        int64_t mapped_bytes, end_ns, stop_ns, end_rss_bytes, peak_rss_bytes, hold_until_ns
        hs_failure failures[HS_KEPT_FAILURES]
        hs_memory memory
        hs_ledger ledger

    struct ledger_view:
        hs_ledger *ledger
        hs_counter *counters
        hs_history_entry *history
        hs_snapshot *snapshots
        hs_churn *churn

    struct ring_cursor:
        pass

    size_t ledger_open_cursors(hs_ring **rings, size_t ring_count, ring_cursor *cursors, size_t *event_count)
    void ledger_apply(const ledger_view *view, ring_cursor *cursors, size_t count, uint64_t last_stamp)
    void ledger_set_readings(const ledger_view *view, hs_readings readings)
    void ledger_recover(const ledger_view *view, hs_ring **rings, size_t ring_count)
