/* Address ranges that grow, which torch uses with `expandable_segments`. They cannot be shared. */
#include "sim.h"

enum { UNBACKED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };
struct piece { size_t size; int card; };

static int map_at(void *start, size_t size, int protection) {
    long address = syscall(SYS_MMAP, start, size, protection, UNBACKED | MAP_FIXED, -1L, 0L);
    if (address == -1) return needs_a_gpu("a segment that this host cannot map");
    return OK;
}

API int cuMemAddressReserve(long *start, size_t size) {
    *start = syscall(SYS_MMAP, 0L, size, PROT_NONE, UNBACKED, -1L, 0L);
    if (*start == -1) return needs_a_gpu("a segment that this host cannot reserve");
    return OK;
}

API int cuMemAddressFree(void *start, size_t size) {
    syscall(SYS_MUNMAP, start, size);
    return OK;
}

API int cuMemCreate(struct piece **piece, size_t size) {
    int error = take_context(current_device);
    if (error) return error;
    int card = card_of(current_device);
    error = ledger_charge(card, size);
    if (error) return error;
    *piece = malloc(sizeof **piece);
    **piece = (struct piece){.size = size, .card = card};
    return OK;
}

API int cuMemRelease(struct piece *piece) {
    ledger_charge(piece->card, -(long)piece->size);
    free(piece);
    return OK;
}

API int cuMemMap(void *start, size_t size) { return map_at(start, size, PROT_READ_WRITE); }
API int cuMemUnmap(void *start, size_t size) { return map_at(start, size, PROT_NONE); }
API int cuMemSetAccess(void) { return OK; }

API int cuMemGetAllocationGranularity(size_t *bytes) {
    *bytes = 2 * MIB;
    return OK;
}
