/* The CUDA runtime's devices and errors. Trailing arguments that are unused are left out. */
#include "sim.h"

static PER_THREAD int last_error;

int remember(int error) {
    if (error) last_error = error;
    return error;
}

API int cudaPeekAtLastError(void) { return last_error; }

API int cudaGetLastError(void) {
    int error = last_error;
    last_error = OK;
    return error;
}

API const char *cudaGetErrorString(int error) {
    switch (error) {
    case OK: return "no error";
    case INVALID_VALUE: return "invalid argument";
    case OUT_OF_MEMORY: return "out of memory";
    case INITIALIZATION_ERROR: return "initialization error";
    case NO_DEVICE: return "no CUDA-capable device is detected";
    case INVALID_DEVICE: return "invalid device ordinal";
    case INVALID_CONTEXT: return "invalid device context";
    case INVALID_HANDLE: return "invalid resource handle";
    case ASSERT: return "device-side assert triggered";
    default: return "operation not supported";
    }
}

API const char *cudaGetErrorName(int error) {
    switch (error) {
    case OK: return "cudaSuccess";
    case INVALID_VALUE: return "cudaErrorInvalidValue";
    case OUT_OF_MEMORY: return "cudaErrorMemoryAllocation";
    case INITIALIZATION_ERROR: return "cudaErrorInitializationError";
    case NO_DEVICE: return "cudaErrorNoDevice";
    case INVALID_DEVICE: return "cudaErrorInvalidDevice";
    case INVALID_CONTEXT: return "cudaErrorDeviceUninitialized";
    case INVALID_HANDLE: return "cudaErrorInvalidResourceHandle";
    case ASSERT: return "cudaErrorAssert";
    default: return "cudaErrorNotSupported";
    }
}

API int cudaDriverGetVersion(int *version) { return *version = CUDA_VERSION, OK; }
API int cudaRuntimeGetVersion(int *version) { return *version = CUDA_VERSION, OK; }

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
/* Byte offsets of the fields that moved, from each version's driver_types.h. */
struct layout { int size, multiprocessors, pci_bus, threads_per_multiprocessor; };

static int describe(struct properties *out, int device, struct layout layout) {
    int error = check_device(device);
    if (error) return remember(error);
    int *words = memset(out, 0, layout.size);
    *out = (struct properties){
        .name = GPU_NAME, .total_memory = card_memory(), .shared_memory_per_block = 48 * 1024,
        .registers_per_block = 65536, .warp_size = 32, .threads_per_block = 1024,
        .block_size = {1024, 1024, 64}, .grid_size = {INT32_MAX, 65535, 65535},
        .major = CAPABILITY_MAJOR, .minor = CAPABILITY_MINOR,
    };
    card_uuid(card_of(device), out->uuid);
    words[layout.multiprocessors / 4] = MULTIPROCESSORS;
    words[layout.pci_bus / 4] = card_of(device);
    words[layout.threads_per_multiprocessor / 4] = THREADS_PER_MULTIPROCESSOR;
    return OK;
}

API int cudaGetDeviceProperties_v2(struct properties *out, int device) { /* CUDA 12 */
    return describe(out, device, (struct layout){1032, 388, 584, 624});
}

API int cudaGetDeviceProperties(struct properties *out, int device) { /* CUDA 13 */
    return describe(out, device, (struct layout){1008, 384, 568, 604});
}

API int cudaDeviceCanAccessPeer(int *can) { return *can = 0, remember(initialise()); }
API int cudaDeviceEnablePeerAccess(void) { return remember(take_context(current_device)); }
API int cudaProfilerStart(void) { return remember(initialise()); }
API int cudaProfilerStop(void) { return remember(initialise()); }
