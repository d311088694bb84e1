/* Device memory, and sharing it between processes.
 *
 * A block is a memfd and an IPC handle its path under /proc. Unlike a file in /dev/shm, it cannot
 * outlive the trial or count against the shared memory that the workload is tested for.
 */
#include "sim.h"

#define MAX_BLOCKS 8192
/* In place of a file: pinned or another process's memory, and the program's own. */
enum { NOT_OURS = -1, REGISTERED = -2 };

struct block { char *start; size_t size; long file; int device; };
struct ipc_handle { long pid, file; size_t size; char unused[40]; };
struct pointer_attributes { int type, device; void *device_pointer, *host_pointer; };
enum { UNREGISTERED = 0, PINNED = 1, ON_DEVICE = 2, HOST_DEVICE = -1 };

static struct block blocks[MAX_BLOCKS];
static int blocks_used;
static volatile char busy;

static int add_block(void **pointer, struct block block) {
    int slot = 0;
    spin_lock(&busy);
    while (slot < blocks_used && blocks[slot].start) slot++;
    if (slot < MAX_BLOCKS) blocks[slot] = block;
    if (slot < MAX_BLOCKS && slot == blocks_used) blocks_used++;
    spin_unlock(&busy);
    *pointer = block.start;
    return slot < MAX_BLOCKS ? OK : needs_a_gpu("more than 8192 allocations in a process");
}

/* The block's start is NULL if no block holds the pointer. */
static struct block find_block(const void *pointer, int remove) {
    struct block found = {0};
    spin_lock(&busy);
    for (struct block *block = blocks; block < blocks + blocks_used; block++) {
        if (!block->start || (size_t)((const char *)pointer - block->start) >= block->size) continue;
        found = *block;
        if (remove) block->start = NULL;
        break;
    }
    spin_unlock(&busy);
    return found;
}

static char *map(size_t size, long file) {
    int flags = file < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
    long address = syscall(SYS_MMAP, 0L, size, PROT_READ_WRITE, flags, file, 0L);
    return address == -1 ? NULL : (char *)address;
}

int allocate(void **pointer, size_t size) {
    *pointer = NULL;
    int error = take_context(current_device);
    if (error || !size) return error;
    if (size > (size_t)card_memory()) return OUT_OF_MEMORY;
    if ((error = ledger_charge(card_of(current_device), size))) return error;
    long file = syscall(SYS_MEMFD, "simulated-gpu", 1 /* close on exec */);
    char *start = file >= 0 && !syscall(SYS_FTRUNCATE, file, size) ? map(size, file) : NULL;
    if (start) return add_block(pointer, (struct block){start, size, file, current_device});
    syscall(SYS_CLOSE, file);
    ledger_charge(card_of(current_device), -(long)size);
    return needs_a_gpu("an allocation that this host's memory or descriptors cannot back");
}

int release(void *pointer) {
    int error = pointer ? initialise() : take_context(current_device);
    if (error || !pointer) return error;
    land_copies();
    struct block block = find_block(pointer, 1);
    if (!block.start) return INVALID_VALUE;
    if (block.file >= 0) {
        syscall(SYS_CLOSE, block.file);
        ledger_charge(card_of(block.device), -(long)block.size);
    }
    syscall(SYS_MUNMAP, block.start, block.size);
    return OK;
}

int is_allocated_pinned(const void *pointer) {
    struct block block = find_block(pointer, 0);
    return block.device == HOST_DEVICE && block.file == NOT_OURS;
}

int memory_info(size_t *free_bytes, size_t *total_bytes) {
    int error = take_context(current_device);
    if (error) return error;
    *total_bytes = card_memory();
    *free_bytes = card_memory() - ledger_used(card_of(current_device));
    return OK;
}

API int cudaMalloc(void **pointer, size_t size) { return remember(allocate(pointer, size)); }
API int cudaFreeHost(void *pointer) { return remember(release(pointer)); }

static int is_imported(const void *pointer) {
    struct block block = find_block(pointer, 0);
    return block.device != HOST_DEVICE && block.file == NOT_OURS;
}

/* Another process's memory is closed, and one's own is freed. */
API int cudaFree(void *pointer) {
    return remember(is_imported(pointer) ? INVALID_VALUE : release(pointer));
}

API int cudaIpcCloseMemHandle(void *pointer) {
    return remember(is_imported(pointer) ? release(pointer) : INVALID_VALUE);
}

API int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return remember(memory_info(free_bytes, total_bytes));
}

API int cudaMallocHost(void **pointer, size_t size) {
    *pointer = NULL;
    int error = take_context(current_device);
    if (error || !size) return remember(error);
    struct block block = {map(size, -1), size, NOT_OURS, HOST_DEVICE};
    return remember(block.start ? add_block(pointer, block) : OUT_OF_MEMORY);
}

API int cudaHostAlloc(void **pointer, size_t size) { return cudaMallocHost(pointer, size); }

API int cudaHostRegister(void *pointer, size_t size) {
    int error = take_context(current_device);
    struct block block = {pointer, size, REGISTERED, HOST_DEVICE};
    return remember(error ? error : add_block(&pointer, block));
}

API int cudaHostUnregister(void *pointer) {
    return remember(find_block(pointer, 1).start ? OK : INVALID_VALUE);
}

API int cudaPointerGetAttributes(struct pointer_attributes *attributes, void *pointer) {
    int error = initialise();
    if (error) return remember(error);
    struct block block = find_block(pointer, 0);
    int type = !block.start ? UNREGISTERED : block.device == HOST_DEVICE ? PINNED : ON_DEVICE;
    int device = type == ON_DEVICE ? block.device : 0;
    *attributes = (struct pointer_attributes){type, device, pointer, pointer};
    return OK;
}

API int cudaIpcGetMemHandle(struct ipc_handle *handle, void *pointer) {
    int error = initialise();
    if (error) return remember(error);
    struct block block = find_block(pointer, 0);
    if (!block.start || block.file < 0) return remember(INVALID_VALUE);
    *handle = (struct ipc_handle){.pid = syscall(SYS_GETPID), .file = block.file, .size = block.size};
    return OK;
}

API int cudaIpcOpenMemHandle(void **pointer, struct ipc_handle handle) {
    const char *mode = getenv("RLMATRIX_SIM_IPC");
    int error = take_context(current_device);
    if (error) return remember(error);
    if (handle.pid == syscall(SYS_GETPID)) return remember(INVALID_CONTEXT); /* only others may */
    if (mode && !strcmp(mode, "refused")) return remember(INVALID_HANDLE);

    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", handle.pid, handle.file);
    long file = syscall(SYS_OPEN, path, O_RDWR | O_CLOEXEC);
    if (file < 0) return remember(INVALID_HANDLE); /* the sender has gone */
    char *start = map(handle.size, mode && !strcmp(mode, "zeros") ? -1 : file);
    syscall(SYS_CLOSE, file);
    if (!start) return remember(needs_a_gpu("shared memory that this host cannot map"));
    return remember(add_block(pointer, (struct block){start, handle.size, NOT_OURS, current_device}));
}
