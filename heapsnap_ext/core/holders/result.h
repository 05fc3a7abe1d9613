// The result of one scan, which is the payload of an HS_DEFINE_SCAN record. The collector reads it with this header.
//
// An hs_scan is followed by its paths, its rows and its text. A path's parent comes before it, and path 0 is empty.
#pragma once

#include <stdint.h>

enum hs_scan_reason { HS_SCAN_AT_END, HS_SCAN_GROWN, HS_SCAN_ASKED };

enum hs_scan_outcome {
    HS_SCAN_FAILED, // the copy was killed, or stopped making progress
    HS_SCAN_WHOLE,
    HS_SCAN_UNREADABLE, // it has holders, but some memory could not be read, so no block is known to be lost
    HS_SCAN_TOO_LARGE,
    HS_SCAN_NO_COPY, // the kernel refused to copy the process
    HS_SCAN_NO_MEMORY,
    HS_SCAN_NO_PROC,
};

// How a path gets from its parent to its blocks.
enum hs_step {
    // Roots.
    HS_STEP_MODULE,
    HS_STEP_FUNCTION,     // a running Python frame
    HS_STEP_LIBRARY,      // a native module; `place` is a frame at its start, which the copy leaves as an address
    HS_STEP_INTERPRETER,
    HS_STEP_THREAD,       // its stack or its registers
    HS_STEP_THREAD_DATA,  // what the C library keeps for a thread
    HS_STEP_OTHER_MEMORY,
    HS_STEP_OLDER_MEMORY, // from before the recording began
    HS_STEP_GARBAGE,
    HS_STEP_UNREACHED,
    // Below a library.
    HS_STEP_VARIABLE,     // `place` is its offset in the module
    HS_STEP_THREAD_LOCAL, // `place` is its offset in the module's thread-local storage
    // Below anything.
    HS_STEP_BLOCK, // a native block; `place` is its stack
    HS_STEP_ITEM,  // a Python object, by a reference that has no name
    // Python objects, by name.
    HS_STEP_GLOBAL, // of a module or a class
    HS_STEP_ATTRIBUTE,
    HS_STEP_MEMBER, // a slot, or a field of a built-in type
    HS_STEP_LOCAL,
    HS_STEP_CLOSURE,
};

enum { HS_MOST_PATH_DEPTH = 24 };

struct hs_scan {
    uint32_t reason, outcome;
    int64_t clock_ns, heap_bytes;
    uint32_t path_count, row_count, text_bytes, unused;
};

// Amounts include all that lies below the path. Texts are offsets, and end with a zero byte; offset 0 is empty.
struct hs_scan_path {
    uint32_t parent, step, name, type;
    uint32_t shared_with; // another path that also leads to `shared_bytes`
    uint32_t count;       // of the objects or blocks that the step itself reaches
    uint64_t place, size_bytes, shared_bytes;
};

// Besides the core's stacks, a row may have these.
#define HS_ROW_SMALL 0xffffffffu // many stacks with little each
#define HS_ROW_OLDER 0           // objects from before the recording, whose sizes are estimates

// The blocks of one stack and type, at a path or at those below it that were too small to list.
struct hs_scan_row {
    uint32_t path, type, stack, count;
    uint64_t size_bytes;
};
