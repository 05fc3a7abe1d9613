// Reads a str without calling the interpreter.
#pragma once

#include "base/system.h"

// Writes the first `most_characters` as UTF-8, with any surrogates, or only counts if `text` is NULL.
// Returns the number of bytes, which is at most four for each character.
size_t encode_string(const void *string, size_t most_characters, uint8_t *text);
