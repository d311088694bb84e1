/* The runtime's copies and fills. Device memory is ordinary memory, so the CPU does them. */
#include "sim.h"

enum { DEVICE_TO_HOST = 2 };

API int cudaMemcpy(void *to, const void *from, size_t size) {
    int error = take_context(current_device);
    land_copies();
    if (!error) memmove(to, from, size);
    return remember(error);
}

API int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind) {
    int may_land_late = kind == DEVICE_TO_HOST && size && is_allocated_pinned(to);
    if (may_land_late && take_context(current_device) == OK) {
        if (delay_copy(to, from, size)) return OK;
    }
    return cudaMemcpy(to, from, size);
}

API int cudaMemcpyPeerAsync(void *to, int to_device, void *from, int from_device, size_t size) {
    return cudaMemcpy(to, from, size);
}

API int cudaMemset(void *to, int byte, size_t size) {
    int error = take_context(current_device);
    if (!error) memset(to, byte, size);
    return remember(error);
}

API int cudaMemsetAsync(void *to, int byte, size_t size) { return cudaMemset(to, byte, size); }
