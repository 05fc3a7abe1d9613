// See new.c.
#pragma once

void new_hooks_init(void);
