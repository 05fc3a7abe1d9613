// Sums the claimed nodes by path, type and stack, and writes what is large enough to matter as the result.
#pragma once

void write_result(void);
