/* Events for the supervisor, each a line of JSON. */
#include "sim.h"

enum { STDERR = 2 };

/* Write an event to the trial's file, or else to stderr. Each further field begins with a comma. */
void report(const char *event, long at, const char *more_fields) {
    const char *path = getenv("RLMATRIX_EVENTS");
    char line[512];
    int size = snprintf(
        line, sizeof line, "{\"event\": \"%s\", \"pid\": %ld, \"at\": %ld.%09ld%s}\n",
        event, syscall(SYS_GETPID), at / SECOND, at % SECOND, more_fields);
    long file = path ? syscall(SYS_OPEN, path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    syscall(SYS_WRITE, file < 0 ? STDERR : file, line, (long)size);
    syscall(SYS_CLOSE, file);
}

/* Report that the trial can have no verdict here, and return the error for the caller. */
int needs_a_gpu(const char *what) {
    char fields[320];
    snprintf(fields, sizeof fields,
             ", \"reason\": \"needs a GPU: the simulated one does not support %.200s\"", what);
    report("not_run", nanoseconds(), fields);
    return NOT_SUPPORTED;
}
