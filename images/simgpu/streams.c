/* Streams and events. Work is done when it is asked for, so there is nothing to order, and
 * whatever waits for it or asks about it lands the copies that are on their way. */
#include "sim.h"

struct stream { int priority; };
struct event { long recorded_at; };
enum { DEFAULT_STREAMS = 3 }; /* their handles are 0, 1 and 2 */

static int use_context(void) { return remember(take_context(current_device)); }

static int wait_for_device(void) {
    land_copies();
    return use_context();
}

static int wait_for_event(void) {
    land_copies();
    return remember(check_health());
}

static int new_handle(void *handle, size_t size) {
    *(void **)handle = calloc(1, size);
    return use_context();
}

#define SAME_AS(function, name) API int name(void) { return function(); }
#define MAKES(type, name) API int name(type **handle) { return new_handle(handle, sizeof(type)); }

SAME_AS(wait_for_device, cudaDeviceSynchronize)
SAME_AS(wait_for_device, cudaStreamSynchronize)
SAME_AS(wait_for_device, cudaStreamQuery)
SAME_AS(wait_for_event, cudaEventSynchronize)
SAME_AS(wait_for_event, cudaEventQuery)
SAME_AS(use_context, cudaStreamWaitEvent)
SAME_AS(use_context, cudaIpcGetEventHandle)
MAKES(struct stream, cudaStreamCreate)
MAKES(struct stream, cudaStreamCreateWithFlags)
MAKES(struct event, cudaEventCreate)
MAKES(struct event, cudaEventCreateWithFlags)
MAKES(struct event, cudaIpcOpenEventHandle)

API int cudaStreamDestroy(struct stream *stream) { return remember(initialise()); }

API int cudaEventDestroy(struct event *event) {
    free(event);
    return remember(initialise());
}

API int cudaStreamCreateWithPriority(struct stream **stream, unsigned flags, int priority) {
    int error = new_handle(stream, sizeof **stream);
    (*stream)->priority = priority;
    return error;
}

API int cudaStreamGetPriority(struct stream *stream, int *priority) {
    *priority = (size_t)stream < DEFAULT_STREAMS ? 0 : stream->priority;
    return use_context();
}

API int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return use_context();
}

API int cudaEventRecord(struct event *event) {
    event->recorded_at = nanoseconds();
    return use_context();
}

API int cudaEventRecordWithFlags(struct event *event) { return cudaEventRecord(event); }

/* The time that the CPU took. */
API int cudaEventElapsedTime(float *milliseconds, struct event *start, struct event *end) {
    *milliseconds = (end->recorded_at - start->recorded_at) / 1e6;
    if (!start->recorded_at || !end->recorded_at) return remember(INVALID_HANDLE);
    return remember(check_health());
}

API int cudaEventElapsedTime_v2(float *milliseconds, struct event *start, struct event *end) {
    return cudaEventElapsedTime(milliseconds, start, end);
}

static int not_capturing(int *status) {
    *status = 0;
    return use_context();
}

API int cudaThreadExchangeStreamCaptureMode(void) { return OK; }
API int cudaStreamIsCapturing(void *stream, int *status) { return not_capturing(status); }
API int cudaStreamGetCaptureInfo(void *stream, int *status) { return not_capturing(status); }
API int cudaStreamGetCaptureInfo_v2(void *stream, int *status) { return not_capturing(status); }

API int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
    int error = wait_for_device();
    if (!error) function(data);
    return error;
}

API int cudaStreamAddCallback(void *stream, void (*callback)(void *, int, void *), void *data) {
    int error = wait_for_device();
    if (!error) callback(stream, OK, data);
    return error;
}
