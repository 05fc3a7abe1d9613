// What heapsnap.h calls under `heapsnap run`.
#include "base/system.h"
#include "heap/annotations.h"

EXPORTED void heapsnap_annotate(int request, const void *first, const void *second, size_t size_bytes) {
    annotations_apply(request, first, second, size_bytes, CALLER);
}
