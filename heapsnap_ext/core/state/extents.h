// Where a region's bytes are in the state file. The core and the collector share this code.
//
// A region is a series of extents, each twice as long as the one before. A new extent goes to the end of the file, so
// the file is never much longer than what it holds.
#pragma once

#include "state/layout.h"

static inline uint64_t extent_bytes(const struct hs_header *header, enum hs_region region, unsigned extent) {
    return (region == HS_RINGS ? header->ring_stride_bytes : header->first_extent_bytes) << extent;
}

// Where the extent begins within its region, which is also how much the earlier ones hold.
static inline uint64_t extent_start(const struct hs_header *header, enum hs_region region, unsigned extent) {
    return extent_bytes(header, region, extent) - extent_bytes(header, region, 0);
}

struct file_piece {
    uint64_t offset, size_bytes;
};

// From a position in a region to the end of its extent. Empty if the region does not reach that far.
static inline struct file_piece find_piece(const struct hs_header *header, enum hs_region region, uint64_t position) {
    for (unsigned extent = 0; extent < HS_MOST_EXTENTS && header->extent_offsets[region][extent]; extent++) {
        uint64_t within = position - extent_start(header, region, extent);
        uint64_t size_bytes = extent_bytes(header, region, extent);
        if (within < size_bytes)
            return (struct file_piece){(uint64_t)header->extent_offsets[region][extent] * HS_EXTENT_ALIGNMENT + within,
                                       size_bytes - within};
    }
    return (struct file_piece){0};
}
