// Carries out what a program asks for through heapsnap.h.
#pragma once

#include "../include/heapsnap.h"
#include "base/arch/arch.h"

// Each host exports this for the header to call.
heapsnap_handler_ heapsnap_annotate;

// Does nothing without a session. An unknown request, from a newer header, is left alone.
void annotations_apply(int request, const void *first, const void *second, size_t size_bytes,
                       const struct caller *caller);
