/* The simulated GPU: what its parts share.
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

enum {
    SYS_WRITE = 1, SYS_OPEN = 2, SYS_CLOSE = 3, SYS_MMAP = 9, SYS_MUNMAP = 11, SYS_SIGPROCMASK = 14,
    SYS_PREAD = 17, SYS_YIELD = 24, SYS_MADVISE = 28, SYS_NANOSLEEP = 35, SYS_GETPID = 39,
    SYS_FCNTL = 72, SYS_FTRUNCATE = 77, SYS_CLOCK = 228, SYS_MEMFD = 319,
};
enum { O_WRONLY = 1, O_RDWR = 2, O_CREAT = 0100, O_APPEND = 02000, O_CLOEXEC = 02000000 };
enum { PROT_READ_WRITE = 3, MAP_SHARED = 1, MAP_ANONYMOUS = 0x20 };
enum { DEVICE_TO_HOST = 2 };

/* The runtime and the driver give these the same numbers. */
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

/* device.c. A "card" is a physical index, a "device" an index among the visible cards. */
extern PER_THREAD int current_device;
long setting(const char *name, long otherwise);
int card_count(void);
long card_memory(void);
int device_count(void);
int card_of(int device);
int initialise(void);
int is_initialised(void);
int check_health(void);
int check_device(int device);
int take_context(int device);
int has_context(int device);
void card_uuid(int card, unsigned char uuid[16]);
int device_attribute(int *value, int attribute, int device);

/* copies.c */
API void land_copies(void);

/* ledger.c */
int ledger_charge(int card, long bytes);
long ledger_used(int card);
void spin_lock(volatile char *lock);
void spin_unlock(volatile char *lock);

/* memory.c */
int allocate(void **pointer, size_t size);
int release(void *pointer);
int is_allocated_pinned(const void *pointer);
int memory_info(size_t *free_bytes, size_t *total_bytes);

/* runtime.c */
int remember(int error);

/* unsupported.c */
long nanoseconds(void);
void tell(const char *event, long at, const char *more_fields);
int needs_a_gpu(const char *what);
