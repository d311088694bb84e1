/* The simulated GPU: what its parts share.
 *
 * The files are layers, listed from the top. Each calls only files below it, and those of one layer
 * do not call each other. What they offer to the layers above is declared at the end of this file.
 *
 *   7  runtime.c      the runtime API's devices
 *      streams.c      its streams and events
 *      copies.c       its copies
 *      driver.c       the driver API
 *      segments.c     its address ranges that grow
 *      nvml.c         NVML
 *      unsupported.c  the calls that need a real GPU
 *      uname.c        the release of the operating system
 *   6  memory.c       device and pinned memory, and sharing it between processes
 *   5  late_copies.c  the copies that are still on their way to the host
 *   4  device.c       the cards that this process sees, and its contexts on them
 *   3  ledger.c       how much of each card every process holds
 *   2  hardware.c     how many cards there are, and how large
 *      reports.c      events for the supervisor
 *   1  errors.c       the last error, and the texts of errors
 *      system.c       the environment, the clock and locks
 *
 * A "card" is a physical index, and a "device" an index among the cards that a process sees.
 * Functions marked API are exported. They leave out trailing arguments that they do not use.
 *
 * Built on the host and loaded in an image whose glibc may be older. So it includes none of glibc's
 * headers, which redirect calls to newer symbols, and is linked against no library: the few
 * functions below bind to whichever glibc the process has. x86-64 Linux only.
 */
#include <stddef.h>
#include <stdint.h>

long syscall(long number, ...);
char *getenv(const char *name);
void *dlsym(void *handle, const char *name);
int snprintf(char *text, size_t size, const char *format, ...);
long strtol(const char *text, char **end, int base);
int strcmp(const char *left, const char *right);
int strncmp(const char *left, const char *right, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *left, const void *right, size_t size);
void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void free(void *pointer);
int pthread_create(unsigned long *thread, void *attributes, void *(*run)(void *), void *argument);

/* Linux's own numbers. */
enum {
    SYS_WRITE = 1, SYS_OPEN = 2, SYS_CLOSE = 3, SYS_MMAP = 9, SYS_MUNMAP = 11, SYS_SIGPROCMASK = 14,
    SYS_PREAD = 17, SYS_YIELD = 24, SYS_MADVISE = 28, SYS_NANOSLEEP = 35, SYS_GETPID = 39,
    SYS_UNAME = 63, SYS_FCNTL = 72, SYS_FTRUNCATE = 77, SYS_CLOCK = 228, SYS_MEMFD = 319,
};
enum { O_WRONLY = 1, O_RDWR = 2, O_CREAT = 0100, O_APPEND = 02000, O_CLOEXEC = 02000000 };
enum { PROT_NONE = 0, PROT_READ_WRITE = 3 };
enum {
    MAP_SHARED = 1, MAP_PRIVATE = 2, MAP_FIXED = 0x10, MAP_ANONYMOUS = 0x20, MAP_NORESERVE = 0x4000,
};

/* Errors. The runtime and the driver give these the same numbers. */
enum {
    OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INITIALIZATION_ERROR = 3, NO_DEVICE = 100,
    INVALID_DEVICE = 101, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, ASSERT = 710,
    NOT_SUPPORTED = 801,
};

#define API __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define MIB (1024L * 1024)
#define SECOND 1000000000L
#define MAX_DEVICES 8
#define CUDA_VERSION 13020
/* sm_80 is in every wheel that rlmatrix knows. */
#define CAPABILITY_MAJOR 8
#define CAPABILITY_MINOR 0
#define MULTIPROCESSORS 8
#define THREADS_PER_MULTIPROCESSOR 2048
#ifndef GPU_NAME
#define GPU_NAME "Simulated GPU"
#endif
#ifndef DRIVER_NAME
#define DRIVER_NAME "simulated"
#endif

/* system.c */
long env_number(const char *name, long otherwise);
long nanoseconds(void);
void spin_lock(volatile char *lock);
void spin_unlock(volatile char *lock);

/* errors.c */
int remember(int error);
API const char *cudaGetErrorString(int error);
API const char *cudaGetErrorName(int error);

/* reports.c */
void report(const char *event, long at, const char *more_fields);
int needs_a_gpu(const char *what);

/* hardware.c */
int card_count(void);
long card_memory(void);
void card_uuid(int card, unsigned char uuid[16]);

/* ledger.c */
int ledger_charge(int card, long bytes);
long ledger_used(int card);

/* device.c */
extern PER_THREAD int current_device;
int device_count(void);
int card_of(int device);
int initialise(void);
int is_initialised(void);
int check_health(void);
int check_device(int device);
int take_context(int device);
int has_context(int device);
int device_attribute(int *value, int attribute, int device);

/* late_copies.c */
int delay_copy(char *to, const void *from, size_t size);
API void land_copies(void);

/* memory.c */
int allocate(void **pointer, size_t size);
int release(void *pointer);
int is_allocated_pinned(const void *pointer);
int memory_info(size_t *free_bytes, size_t *total_bytes);
