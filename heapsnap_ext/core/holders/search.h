// One scan, from the roots that a user knows best to those that have no name.
#pragma once

// All that the frozen copy does. It takes a `struct workspace`, and does not return.
int search_heap(void *shared);
