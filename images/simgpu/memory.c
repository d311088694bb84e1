/* Device memory and pinned memory, and sharing the former between processes.
 *
 * A block is a memfd and an IPC handle its path under /proc. Unlike a file in /dev/shm, it cannot
 * outlive the trial or count against the shared memory that the workload is tested for.
 */
#include "sim.h"

#define MAX_BLOCKS 8192
enum { MFD_CLOEXEC = 1 };
enum { HOST_DEVICE = -1 };
/* In place of a file: for pinned or another process's memory, and for the program's own. */
enum { NO_FILE = -1, REGISTERED = -2 };

struct block {
    char *start; /* NULL in a free slot, and in the result of a search that found nothing */
    size_t size;
    long file;
    int device;
};

/* These are as large as CUDA's own types. */
struct ipc_handle { long pid, file; size_t size; char unused[40]; };
struct pointer_attributes { int type, device; void *device_pointer, *host_pointer; };
enum { UNREGISTERED = 0, PINNED = 1, ON_DEVICE = 2 }; /* the types of a pointer */

static struct block blocks[MAX_BLOCKS];
static int slots_used;
static volatile char lock;

/* The table of blocks. */

static int add_block(void **pointer, struct block block) {
    spin_lock(&lock);
    int slot = 0;
    while (slot < slots_used && blocks[slot].start) slot++;
    int has_room = slot < MAX_BLOCKS;
    if (has_room) {
        blocks[slot] = block;
        if (slot == slots_used) slots_used++;
    }
    spin_unlock(&lock);
    *pointer = block.start;
    if (!has_room) return needs_a_gpu("more than 8192 allocations in a process");
    return OK;
}

/* Return the slot of the block that holds the pointer, or NULL. The caller has the lock. */
static struct block *slot_of(const void *pointer) {
    for (int slot = 0; slot < slots_used; slot++) {
        struct block *block = &blocks[slot];
        if (!block->start) continue;
        size_t offset = (const char *)pointer - block->start; /* huge if it lies before the start */
        if (offset < block->size) return block;
    }
    return NULL;
}

static struct block find_block(const void *pointer) {
    struct block block = {0};
    spin_lock(&lock);
    struct block *slot = slot_of(pointer);
    if (slot) block = *slot;
    spin_unlock(&lock);
    return block;
}

static struct block remove_block(const void *pointer) {
    struct block block = {0};
    spin_lock(&lock);
    struct block *slot = slot_of(pointer);
    if (slot) {
        block = *slot;
        slot->start = NULL;
    }
    spin_unlock(&lock);
    return block;
}

int is_allocated_pinned(const void *pointer) {
    struct block block = find_block(pointer);
    return block.device == HOST_DEVICE && block.file == NO_FILE;
}

/* Whether it is another process's memory. */
static int is_imported(const void *pointer) {
    struct block block = find_block(pointer);
    return block.device != HOST_DEVICE && block.file == NO_FILE;
}

/* Device memory. */

/* Map a file, or zeros for NO_FILE. Return NULL if that fails. */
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
    error = ledger_charge(card_of(current_device), size);
    if (error) return error;

    long file = syscall(SYS_MEMFD, "simulated-gpu", MFD_CLOEXEC);
    int has_file = file >= 0 && syscall(SYS_FTRUNCATE, file, size) == 0;
    char *start = has_file ? map(size, file) : NULL;
    if (!start) {
        syscall(SYS_CLOSE, file);
        ledger_charge(card_of(current_device), -(long)size);
        return needs_a_gpu("an allocation that this host's memory or descriptors cannot back");
    }
    struct block block = {.start = start, .size = size, .file = file, .device = current_device};
    return add_block(pointer, block);
}

/* Give back a block of any kind. As in CUDA, releasing NULL only takes a context. */
int release(void *pointer) {
    if (!pointer) return take_context(current_device);
    int error = initialise();
    if (error) return error;
    land_copies();
    struct block block = remove_block(pointer);
    if (!block.start) return INVALID_VALUE;
    if (block.file >= 0) {
        syscall(SYS_CLOSE, block.file);
        ledger_charge(card_of(block.device), -(long)block.size);
    }
    syscall(SYS_MUNMAP, block.start, block.size);
    return OK;
}

int memory_info(size_t *free_bytes, size_t *total_bytes) {
    int error = take_context(current_device);
    if (error) return error;
    *total_bytes = card_memory();
    *free_bytes = card_memory() - ledger_used(card_of(current_device));
    return OK;
}

API int cudaMalloc(void **pointer, size_t size) { return remember(allocate(pointer, size)); }

API int cudaFree(void *pointer) {
    if (is_imported(pointer)) return remember(INVALID_VALUE); /* which is closed, not freed */
    return remember(release(pointer));
}

API int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return remember(memory_info(free_bytes, total_bytes));
}

API int cudaPointerGetAttributes(struct pointer_attributes *attributes, void *pointer) {
    int error = initialise();
    if (error) return remember(error);
    struct block block = find_block(pointer);
    *attributes = (struct pointer_attributes){.device_pointer = pointer, .host_pointer = pointer};
    if (!block.start) {
        attributes->type = UNREGISTERED;
    } else if (block.device == HOST_DEVICE) {
        attributes->type = PINNED;
    } else {
        attributes->type = ON_DEVICE;
        attributes->device = block.device;
    }
    return OK;
}

/* Pinned memory. */

API int cudaMallocHost(void **pointer, size_t size) {
    *pointer = NULL;
    int error = take_context(current_device);
    if (error || !size) return remember(error);
    char *start = map(size, NO_FILE);
    if (!start) return remember(OUT_OF_MEMORY);
    struct block block = {.start = start, .size = size, .file = NO_FILE, .device = HOST_DEVICE};
    return remember(add_block(pointer, block));
}

API int cudaHostAlloc(void **pointer, size_t size) { return cudaMallocHost(pointer, size); }
API int cudaFreeHost(void *pointer) { return remember(release(pointer)); }

API int cudaHostRegister(void *start, size_t size) {
    int error = take_context(current_device);
    if (error) return remember(error);
    struct block block = {.start = start, .size = size, .file = REGISTERED, .device = HOST_DEVICE};
    return remember(add_block(&start, block));
}

API int cudaHostUnregister(void *pointer) {
    struct block block = remove_block(pointer);
    return remember(block.start ? OK : INVALID_VALUE);
}

/* Sharing between processes. */

/* Whether the trial asks for this fault: handles are "refused", or they open as "zeros". */
static int is_ipc_mode(const char *mode) {
    const char *chosen = getenv("RLMATRIX_SIM_IPC");
    return chosen && strcmp(chosen, mode) == 0;
}

API int cudaIpcGetMemHandle(struct ipc_handle *handle, void *pointer) {
    int error = initialise();
    if (error) return remember(error);
    struct block block = find_block(pointer);
    if (!block.start || block.file < 0) return remember(INVALID_VALUE);
    long pid = syscall(SYS_GETPID);
    *handle = (struct ipc_handle){.pid = pid, .file = block.file, .size = block.size};
    return OK;
}

API int cudaIpcOpenMemHandle(void **pointer, struct ipc_handle handle) {
    int error = take_context(current_device);
    if (error) return remember(error);
    if (handle.pid == syscall(SYS_GETPID)) return remember(INVALID_CONTEXT); /* only others may */
    if (is_ipc_mode("refused")) return remember(INVALID_HANDLE);

    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", handle.pid, handle.file);
    long file = syscall(SYS_OPEN, path, O_RDWR | O_CLOEXEC);
    if (file < 0) return remember(INVALID_HANDLE); /* the sender has gone */
    char *start = map(handle.size, is_ipc_mode("zeros") ? NO_FILE : file);
    syscall(SYS_CLOSE, file);
    if (!start) return remember(needs_a_gpu("shared memory that this host cannot map"));
    struct block block = {
        .start = start, .size = handle.size, .file = NO_FILE, .device = current_device,
    };
    return remember(add_block(pointer, block));
}

API int cudaIpcCloseMemHandle(void *pointer) {
    if (!is_imported(pointer)) return remember(INVALID_VALUE); /* which is freed, not closed */
    return remember(release(pointer));
}
