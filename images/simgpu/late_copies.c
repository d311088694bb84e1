/* The one race that is modelled: an asynchronous copy from the device to pinned memory lands at the
 * next synchronisation, or else half a second later. Until then the memory is stale.
 *
 * To learn whether the program looked too early, the destination's pages are unmapped. They are
 * shared, so they keep their contents, and the kernel maps them again at the first access.
 */
#include "sim.h"

#define MOST_PENDING 4096
#define MOST_REPORTS 1000
#define PAGE 4096
#define PAGE_IS_PRESENT (1UL << 63) /* in an entry of /proc/self/pagemap */
#define LONGEST_DELAY (SECOND / 2)
enum { MADV_DONTNEED = 4, SIG_SETMASK = 2 };

struct copy {
    char *to;
    char *bytes; /* what the source held when the copy was asked for */
    size_t size;
    long asked_at;
};

static struct copy pending[MOST_PENDING];
static int pending_count;
static int early_reads;
static int has_landing_thread;
static volatile char lock;

static long first_page(struct copy copy) { return (long)copy.to / PAGE; }
static long last_page(struct copy copy) { return ((long)copy.to + copy.size - 1) / PAGE; }

/* Whether the destination was touched. Where the kernel does not tell, it may have been. */
static int was_accessed(struct copy copy, long pagemap) {
    uint64_t entry;
    for (long page = first_page(copy); page <= last_page(copy); page++) {
        long bytes_read = syscall(SYS_PREAD, pagemap, &entry, sizeof entry, page * sizeof entry);
        if (bytes_read != sizeof entry || (entry & PAGE_IS_PRESENT)) return 1;
    }
    return 0;
}

static int is_stale(struct copy copy) { return memcmp(copy.to, copy.bytes, copy.size) != 0; }

static void report_first_early_read(void) {
    long pagemap = syscall(SYS_OPEN, "/proc/self/pagemap", O_CLOEXEC);
    for (int i = 0; i < pending_count; i++) {
        /* In this order, since comparing is an access too. */
        if (was_accessed(pending[i], pagemap) && is_stale(pending[i])) {
            report("early_read", pending[i].asked_at, "");
            early_reads++;
            break;
        }
    }
    syscall(SYS_CLOSE, pagemap);
}

API void land_copies(void) {
    if (!pending_count || !is_initialised()) return;
    spin_lock(&lock);
    if (early_reads < MOST_REPORTS) report_first_early_read();
    for (int i = 0; i < pending_count; i++) {
        memmove(pending[i].to, pending[i].bytes, pending[i].size);
        free(pending[i].bytes);
    }
    pending_count = 0;
    spin_unlock(&lock);
}

API int copies_pending(void) { return pending_count; }

/* A thread's loop, so that a program which sleeps or polls gets its values, as from a card. */
static void *land_overdue_copies(void *unused) {
    struct { long seconds, nanoseconds; } interval = {0, LONGEST_DELAY / 5};
    for (;;) {
        syscall(SYS_NANOSLEEP, &interval, NULL);
        if (pending_count && pending[0].asked_at + LONGEST_DELAY < nanoseconds()) land_copies();
    }
    return NULL;
}

/* Start it with every signal blocked, which leaves them to the program's own threads. */
static void start_landing_thread(void) {
    unsigned long all_signals = -1;
    unsigned long earlier_mask;
    unsigned long thread;
    syscall(SYS_SIGPROCMASK, SIG_SETMASK, &all_signals, &earlier_mask, sizeof all_signals);
    has_landing_thread = pthread_create(&thread, NULL, land_overdue_copies, NULL) == 0;
    syscall(SYS_SIGPROCMASK, SIG_SETMASK, &earlier_mask, NULL, sizeof earlier_mask);
}

/* Keep a copy to land later, and return whether that was possible. */
int delay_copy(char *to, const void *from, size_t size) {
    struct copy copy = {.to = to, .bytes = malloc(size), .size = size, .asked_at = nanoseconds()};
    spin_lock(&lock);
    if (!has_landing_thread) start_landing_thread();
    int is_delayed = has_landing_thread && copy.bytes && pending_count < MOST_PENDING;
    if (is_delayed) {
        memmove(copy.bytes, from, size);
        long pages = last_page(copy) - first_page(copy) + 1;
        syscall(SYS_MADVISE, first_page(copy) * PAGE, pages * PAGE, MADV_DONTNEED);
        pending[pending_count++] = copy;
    }
    spin_unlock(&lock);
    if (!is_delayed) free(copy.bytes);
    return is_delayed;
}
