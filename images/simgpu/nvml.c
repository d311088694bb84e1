/* NVML. It ignores CUDA_VISIBLE_DEVICES and does not initialise CUDA, so it is safe before a
 * fork. */
#include "sim.h"

enum { NVML_INVALID_ARGUMENT = 2, NVML_NOT_SUPPORTED = 3 };
enum { NO_CARD = -1 };
struct memory { unsigned long long total, free, used; };

/* A card's handle is its index plus one. */
static int handle_for(long card, long *handle) {
    *handle = card + 1;
    return card >= 0 && card < card_count() ? OK : NVML_INVALID_ARGUMENT;
}

API int nvmlInit(void) { return OK; }
API int nvmlInit_v2(void) { return OK; }
API int nvmlInitWithFlags(void) { return OK; }
API int nvmlShutdown(void) { return OK; }
API const char *nvmlErrorString(void) { return "not supported by the simulated GPU"; }

API int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = card_count();
    return OK;
}

API int nvmlSystemGetCudaDriverVersion(int *version) {
    *version = CUDA_VERSION;
    return OK;
}

API int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    return nvmlSystemGetCudaDriverVersion(version);
}

API int nvmlDeviceGetHandleByIndex_v2(unsigned card, long *handle) {
    return handle_for(card, handle);
}

API int nvmlDeviceGetHandleByUUID(const char *uuid, long *handle) {
    if (strncmp(uuid, "GPU-", 4) != 0) return handle_for(NO_CARD, handle);
    return handle_for(strtol(uuid + 4, NULL, 10), handle);
}

/* An id is "domain:bus:device.function", and a card's bus is its index. */
API int nvmlDeviceGetHandleByPciBusId_v2(const char *id, long *handle) {
    char *after_domain;
    strtol(id, &after_domain, 16);
    if (!*after_domain) return handle_for(NO_CARD, handle);
    return handle_for(strtol(after_domain + 1, NULL, 16), handle);
}

API int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, "%s", DRIVER_NAME);
    return OK;
}

API int nvmlDeviceGetName(long handle, char *text, unsigned size) {
    snprintf(text, size, "%s", GPU_NAME);
    return OK;
}

API int nvmlDeviceGetUUID(long handle, char *text, unsigned size) {
    snprintf(text, size, "GPU-%08ld-0000-0000-0000-000000000000", handle - 1);
    return OK;
}

API int nvmlDeviceGetMemoryInfo(long handle, struct memory *memory) {
    if (handle < 1 || handle > card_count()) return NVML_INVALID_ARGUMENT;
    long used = ledger_used(handle - 1);
    *memory = (struct memory){.total = card_memory(), .free = card_memory() - used, .used = used};
    return OK;
}

/* Empty, as a real driver's list is inside a container. */
API int nvmlDeviceGetComputeRunningProcesses(long handle, unsigned *count) {
    *count = 0;
    return OK;
}

static int refuse_to_measure(const char *name) {
    needs_a_gpu(name);
    return NVML_NOT_SUPPORTED;
}

#define UNMEASURED(name) API int name(void) { return refuse_to_measure(#name); }
UNMEASURED(nvmlDeviceGetUtilizationRates)
UNMEASURED(nvmlDeviceGetTemperature)
UNMEASURED(nvmlDeviceGetPowerUsage)
UNMEASURED(nvmlDeviceGetClockInfo)

/* torch refuses to report an allocation failure unless these resolve. */
API int nvmlDeviceGetNvLinkRemoteDeviceType(void) { return NVML_NOT_SUPPORTED; }
API int nvmlDeviceGetNvLinkRemotePciInfo_v2(void) { return NVML_NOT_SUPPORTED; }
API int nvmlDeviceGetGpuFabricInfoV(void) { return NVML_NOT_SUPPORTED; }
