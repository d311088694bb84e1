/* Everything that needs a real GPU. Each such call is reported to the supervisor, so that the trial
 * ends without a verdict and not with a wrong one. */
#include "sim.h"

/* A forked child or a full card fails first, for the same reason as on a real GPU. */
static int refuse(const char *name) {
    int error = take_context(current_device);
    if (!error) error = needs_a_gpu(name);
    return remember(error);
}

/* A dry run leaves the kernel out and raises nothing, so that torch goes on to its next check. */
static int launch(const char *name) {
    if (env_number("RLMATRIX_SIM_DRY_RUN", 0)) return NOT_SUPPORTED;
    return refuse(name);
}

#define UNSUPPORTED(name) API int name(void) { return refuse(#name); }
#define LAUNCH(name) API int name(void) { return launch("a kernel launch (" #name ")"); }

LAUNCH(cudaLaunchKernel)
LAUNCH(cudaLaunchKernelExC)
LAUNCH(__cudaLaunchKernel)
LAUNCH(__cudaGetKernel)
LAUNCH(__cudaPushCallConfiguration)
LAUNCH(cudaLaunchCooperativeKernel)
LAUNCH(cuLaunchKernel)
LAUNCH(cuLaunchKernelEx)
LAUNCH(cuLaunchCooperativeKernel)
LAUNCH(cudaFuncGetAttributes)
LAUNCH(cudaFuncSetAttribute)
LAUNCH(cudaOccupancyMaxActiveBlocksPerMultiprocessor)
LAUNCH(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
LAUNCH(cuModuleLoadData)
LAUNCH(cuModuleLoadDataEx)
LAUNCH(cuModuleGetFunction)

UNSUPPORTED(cudaStreamBeginCapture)
UNSUPPORTED(cudaGraphLaunch)
UNSUPPORTED(cudaMallocAsync)
UNSUPPORTED(cudaMallocManaged)
UNSUPPORTED(cudaDeviceGetDefaultMemPool)
UNSUPPORTED(cudaHostGetDevicePointer)
UNSUPPORTED(cudaMemcpyToSymbol)
UNSUPPORTED(cudaGetSymbolAddress)
UNSUPPORTED(cuMemExportToShareableHandle)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuMemsetD32Async)
UNSUPPORTED(cuStreamWriteValue32)
UNSUPPORTED(cuMulticastCreate)
UNSUPPORTED(cuMulticastAddDevice)
UNSUPPORTED(cuMulticastBindMem)

/* NVIDIA's own libraries (cuBLAS, cuDNN, NCCL, and libcudart for any call that is not listed
 * here) reach the driver through these, so nothing gets past unnoticed. */
static int refuse_library(void) { return needs_a_gpu("a call into one of NVIDIA's libraries"); }
API int cuGetProcAddress(void) { return refuse_library(); }
API int cuGetProcAddress_v2(void) { return refuse_library(); }
API int cuGetExportTable(void) { return refuse_library(); }

static int unknown_driver_function(void) {
    return refuse("a driver function that torch looked up");
}

API int cudaGetDriverEntryPoint(const char *name, void **function, long flags, int *status) {
    *function = dlsym(NULL, name);
    if (!*function) *function = unknown_driver_function;
    if (status) *status = 0;
    return OK;
}

API int cudaGetDriverEntryPointByVersion(
    const char *name, void **function, unsigned version, long flags, int *status) {
    return cudaGetDriverEntryPoint(name, function, flags, status);
}
