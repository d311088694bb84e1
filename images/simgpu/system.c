/* What the library needs of the system: the environment, the clock and locks. */
#include "sim.h"

enum { CLOCK_MONOTONIC = 1 };

long env_number(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

long nanoseconds(void) {
    struct { long seconds, nanoseconds; } now;
    syscall(SYS_CLOCK, CLOCK_MONOTONIC, &now);
    return now.seconds * SECOND + now.nanoseconds;
}

void spin_lock(volatile char *lock) {
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) syscall(SYS_YIELD);
}

void spin_unlock(volatile char *lock) { __atomic_clear(lock, __ATOMIC_RELEASE); }
