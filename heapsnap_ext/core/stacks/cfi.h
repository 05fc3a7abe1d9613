// Decodes .eh_frame into the one small rule that unwinds a given return address.
#pragma once

#include "base/system.h"

enum rule_kind {
    RULE_FROM_SP = 1, // the caller's stack pointer is sp + frame_words
    RULE_FROM_FP,     // it is fp + frame_words
    RULE_REALIGNED,   // it is stored at fp - frame_words, and the caller's fp is stored at fp
    RULE_GUESSED,     // no table covers the address, so this is RULE_FROM_FP in the hope that there is a frame pointer
    RULE_OUTERMOST,
    RULE_COMPLEX, // a signal frame or an expression: left to libgcc
};

// One word, which is a table's value.
union rule {
    struct {
        uint64_t kind : 3;
        uint64_t frame_words : 17;
        uint64_t return_words : 16; // how far below the caller's stack pointer the return address is
        uint64_t fp_words : 4;      // how far below the return address the caller's fp is; 0 if it is still in fp
        uint64_t frame : 24;        // not from the CFI: the address's number as a frame
    };
    uint64_t word;
};

// `address` lies inside the call instruction.
union rule cfi_rule(const uint8_t *eh_frame_hdr, uintptr_t address);
