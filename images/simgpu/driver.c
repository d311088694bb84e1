/* The driver API, as far as torch and the harness call it. */
#include "sim.h"

/* A context's handle is its device plus one. */
static void *context_of(int device) { return (void *)(long)(device + 1); }
static int device_of(void *context) { return (long)context - 1; }

/* Unlike the runtime, the driver does not initialise itself. */
static int check_ready(int device) {
    return is_initialised() ? check_device(device) : INITIALIZATION_ERROR;
}

API int cuInit(void) { return initialise(); }

API int cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    return OK;
}

API int cuGetErrorString(int error, const char **text) {
    *text = cudaGetErrorString(error);
    return OK;
}

API int cuGetErrorName(int error, const char **text) {
    *text = cudaGetErrorName(error);
    return OK;
}

API int cuDeviceGetCount(int *count) {
    *count = device_count();
    return check_ready(0);
}

API int cuDeviceGet(int *device, int index) {
    *device = index;
    return check_ready(index);
}

API int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = card_memory();
    return check_ready(device);
}

API int cuMemAlloc_v2(void **pointer, size_t size) { return allocate(pointer, size); }
API int cuMemFree_v2(void *pointer) { return release(pointer); }

API int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    return memory_info(free_bytes, total_bytes);
}

/* torch listens to the driver's log around each call. This driver logs nothing. */
API int cuLogsRegisterCallback(void *callback, void *data, void **handle) {
    if (handle) *handle = callback;
    return OK;
}

API int cuLogsUnregisterCallback(void) { return OK; }

API int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, size, "%s", GPU_NAME);
    return check_ready(device);
}

API int cuDeviceGetUuid(unsigned char uuid[16], int device) {
    int error = check_ready(device);
    if (!error) card_uuid(card_of(device), uuid);
    return error;
}

API int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return is_initialised() ? device_attribute(value, attribute, device) : INITIALIZATION_ERROR;
}

API int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    int error = check_ready(device);
    *flags = 0;
    *active = !error && has_context(device);
    return error;
}

API int cuDevicePrimaryCtxRetain(void **context, int device) {
    int error = check_ready(device);
    *context = context_of(device);
    if (error) return error;
    return take_context(device);
}

API int cuCtxGetCurrent(void **context) {
    *context = has_context(current_device) ? context_of(current_device) : NULL;
    return check_ready(current_device);
}

API int cuCtxSetCurrent(void *context) {
    if (context) current_device = device_of(context);
    return check_ready(current_device);
}
