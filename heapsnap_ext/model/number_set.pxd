from cpython cimport array
from libc.stdint cimport uint32_t, uint64_t


cdef extern from *:
    """
    // Without a flag that not every processor can have, GCC's own would be a call.
    static inline unsigned count_bits(uint64_t word) {
        word -= word >> 1 & 0x5555555555555555;
        word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
        return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
    }
    """
    unsigned count_bits(uint64_t word)
    int lowest_bit "__builtin_ctzll"(uint64_t word)


cdef struct Word:
    uint64_t bits
    uint32_t before  # the number of members in earlier words


cdef class NumberSet:
    cdef Word *words
    cdef array.array members  # in rising order


cdef inline uint32_t rank_in(const Word *words, uint32_t member) noexcept:
    """Its index among the members."""
    return words[member // 64].before + count_bits(words[member // 64].bits & ((<uint64_t>1 << member % 64) - 1))
