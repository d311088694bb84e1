/* The CUDA runtime's version and devices. */
#include "sim.h"

API int cudaDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    return OK;
}

API int cudaRuntimeGetVersion(int *version) { return cudaDriverGetVersion(version); }

API int cudaGetDeviceCount(int *count) {
    int error = initialise();
    *count = error ? 0 : device_count();
    return remember(error);
}

API int cudaGetDevice(int *device) {
    *device = current_device;
    return remember(initialise());
}

/* Takes a context, as it does from CUDA 12 on. */
API int cudaSetDevice(int device) {
    int error = take_context(device);
    if (!error) current_device = device;
    return remember(error);
}

API int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    return remember(device_attribute(value, attribute, device));
}

API int cudaDeviceGetPCIBusId(char *text, int size, int device) {
    int error = check_device(device);
    if (!error) snprintf(text, size, "0000:%02x:00.0", card_of(device));
    return remember(error);
}

/* cudaDeviceProp, as far as CUDA 12 and 13 lay it out alike. */
struct properties {
    char name[256];
    unsigned char uuid[16], luid[16];
    size_t total_memory, shared_memory_per_block;
    int registers_per_block, warp_size;
    size_t memory_pitch;
    int threads_per_block, block_size[3], grid_size[3], unused[3], major, minor;
};

/* Its size, and the byte offsets of the fields that moved, from each version's driver_types.h. */
struct layout { int size, multiprocessors, pci_bus, threads_per_multiprocessor; };
static const struct layout CUDA_12 = {
    .size = 1032, .multiprocessors = 388, .pci_bus = 584, .threads_per_multiprocessor = 624,
};
static const struct layout CUDA_13 = {
    .size = 1008, .multiprocessors = 384, .pci_bus = 568, .threads_per_multiprocessor = 604,
};

static int describe(struct properties *out, int device, struct layout layout) {
    int error = check_device(device);
    if (error) return remember(error);
    memset(out, 0, layout.size);
    *out = (struct properties){
        .name = GPU_NAME,
        .total_memory = card_memory(),
        .shared_memory_per_block = 48 * 1024,
        .registers_per_block = 65536,
        .warp_size = 32,
        .threads_per_block = 1024,
        .block_size = {1024, 1024, 64},
        .grid_size = {INT32_MAX, 65535, 65535},
        .major = CAPABILITY_MAJOR,
        .minor = CAPABILITY_MINOR,
    };
    card_uuid(card_of(device), out->uuid);
    int *words = (int *)out;
    words[layout.multiprocessors / sizeof *words] = MULTIPROCESSORS;
    words[layout.pci_bus / sizeof *words] = card_of(device);
    words[layout.threads_per_multiprocessor / sizeof *words] = THREADS_PER_MULTIPROCESSOR;
    return OK;
}

API int cudaGetDeviceProperties_v2(struct properties *out, int device) {
    return describe(out, device, CUDA_12);
}

API int cudaGetDeviceProperties(struct properties *out, int device) {
    return describe(out, device, CUDA_13);
}

API int cudaDeviceCanAccessPeer(int *can) {
    *can = 0;
    return remember(initialise());
}

API int cudaDeviceEnablePeerAccess(void) { return remember(take_context(current_device)); }
API int cudaProfilerStart(void) { return remember(initialise()); }
API int cudaProfilerStop(void) { return remember(initialise()); }
