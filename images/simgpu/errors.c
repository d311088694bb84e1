/* Each thread's last error, and the texts of errors. */
#include "sim.h"

static PER_THREAD int last_error;

/* Return the error, and keep it for cudaGetLastError. The runtime API's results pass here. */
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
