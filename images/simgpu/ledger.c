/* How much of each card every process of the trial holds.
 *
 * The table is a shared file. A process owns its row through a byte-range lock, so the kernel
 * frees the share of a process however it dies, and a forked child inherits none.
 */
#include "sim.h"

#define ROWS 1024
#define TABLE_LOCK ROWS /* the byte after those that stand for rows */
#define MOST_TRIES_TO_LOCK 1000
enum { F_GETLK = 5, F_SETLK = 6, F_SETLKW = 7, F_WRLCK = 1, F_UNLCK = 2 };

struct flock { short type, whence; long start, length; int pid; };
struct row { long pid, bytes[MAX_DEVICES]; };

static struct row *table;
static struct row *own_row;
static long file;
static volatile char thread_lock; /* a file's locks do not keep a process's threads apart */

/* Return whether the command succeeded. */
static int lock_byte(int command, short type, long byte) {
    struct flock range = {.type = type, .start = byte, .length = 1};
    return syscall(SYS_FCNTL, file, command, &range) == 0;
}

static void lock_table(void) {
    /* A signal ends the wait early. */
    for (int tries = 0; tries < MOST_TRIES_TO_LOCK; tries++) {
        if (lock_byte(F_SETLKW, F_WRLCK, TABLE_LOCK)) return;
    }
}

static void unlock_table(void) { lock_byte(F_SETLK, F_UNLCK, TABLE_LOCK); }

static int is_alive(int row) {
    if (!table[row].pid) return 0;
    /* F_GETLK does not report the caller's own locks. */
    if (&table[row] == own_row && own_row->pid == syscall(SYS_GETPID)) return 1;
    struct flock range = {.type = F_WRLCK, .start = row, .length = 1};
    return syscall(SYS_FCNTL, file, F_GETLK, &range) == 0 && range.type != F_UNLCK;
}

/* Map the table if that has not been done, and return whether it is there. */
static int open_table(void) {
    if (table) return 1;
    const char *path = getenv("RLMATRIX_SIM_LEDGER");
    size_t size = ROWS * sizeof *table;
    file = path ? syscall(SYS_OPEN, path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0 || syscall(SYS_FTRUNCATE, file, size) < 0) return 0;
    long address = syscall(SYS_MMAP, 0L, size, PROT_READ_WRITE, MAP_SHARED, file, 0L);
    if (address != -1) table = (struct row *)address;
    return table != NULL;
}

/* Take a free row if this process has none, and return whether it has one. */
static int claim_row(void) {
    for (int row = 0; !own_row && row < ROWS; row++) {
        if (!lock_byte(F_SETLK, F_WRLCK, row)) continue;
        own_row = &table[row];
        memset(own_row, 0, sizeof *own_row);
        own_row->pid = syscall(SYS_GETPID);
    }
    return own_row != NULL;
}

static long sum_of_living_rows(int card) {
    long bytes = 0;
    for (int row = 0; row < ROWS; row++) {
        if (is_alive(row)) bytes += table[row].bytes[card];
    }
    return bytes;
}

long ledger_used(int card) {
    spin_lock(&thread_lock);
    long bytes = open_table() ? sum_of_living_rows(card) : 0;
    spin_unlock(&thread_lock);
    return bytes;
}

/* Charge this process for memory, if the card has it. A negative amount gives memory back. */
int ledger_charge(int card, long bytes) {
    int error = OK;
    spin_lock(&thread_lock);
    if (!open_table()) {
        spin_unlock(&thread_lock);
        return needs_a_gpu("memory accounting without access to the ledger file");
    }
    lock_table();
    if (!claim_row())
        error = needs_a_gpu("more than 1024 CUDA processes");
    else if (bytes > 0 && bytes > card_memory() - sum_of_living_rows(card))
        error = OUT_OF_MEMORY;
    else
        own_row->bytes[card] += bytes;
    unlock_table();
    spin_unlock(&thread_lock);
    return error;
}
