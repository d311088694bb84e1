/* Which cards a process sees, whether it may use them, and its contexts on them. */
#include "sim.h"

PER_THREAD int current_device;
static long initialised_by; /* a process id, which a forked child inherits */
static int visible_cards[MAX_DEVICES];
static int visible_count;
static int contexts[MAX_DEVICES]; /* whether it has one on each device */
static int has_failed_an_assert;
static volatile char lock;

int device_count(void) { return visible_count; }
int card_of(int device) { return visible_cards[device]; }
int is_initialised(void) { return initialised_by == syscall(SYS_GETPID); }
int has_context(int device) { return contexts[device]; }

static char *after_next_comma(char *text) {
    while (*text && *text != ',') text++;
    return *text ? text + 1 : text;
}

/* An entry is an index or a UUID. As in CUDA, the list ends at the first that names no card. */
static void read_visible_devices(void) {
    char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (!entry) {
        for (int card = 0; card < card_count(); card++) visible_cards[visible_count++] = card;
        return;
    }
    while (*entry && visible_count < card_count()) {
        char *digits = strncmp(entry, "GPU-", 4) == 0 ? entry + 4 : entry;
        char *end;
        long card = strtol(digits, &end, 10);
        if (end == digits || card < 0 || card >= card_count()) return;
        visible_cards[visible_count++] = card;
        entry = after_next_comma(end);
    }
}

/* Initialise CUDA if that has not been done, and return why it cannot be used, or OK. */
int initialise(void) {
    if (!initialised_by) {
        spin_lock(&lock);
        if (!initialised_by) read_visible_devices();
        initialised_by = syscall(SYS_GETPID);
        spin_unlock(&lock);
    }
    if (!is_initialised()) return INITIALIZATION_ERROR; /* forked after initialisation */
    return visible_count ? OK : NO_DEVICE;
}

/* For the harness's kernels. As on a card, the process cannot use CUDA again. */
API void fail_an_assert(void) { has_failed_an_assert = 1; }

int check_health(void) { return has_failed_an_assert ? ASSERT : initialise(); }

int check_device(int device) {
    int error = initialise();
    if (error) return error;
    return device >= 0 && device < visible_count ? OK : INVALID_DEVICE;
}

/* Make sure that the process has a context on the device. A new one costs the card memory. */
int take_context(int device) {
    if (has_failed_an_assert) return ASSERT;
    int error = check_device(device);
    if (error) return error;
    if (contexts[device]) return OK;
    spin_lock(&lock);
    if (!contexts[device]) { /* or another thread was first */
        long bytes = env_number("RLMATRIX_SIM_CONTEXT_MIB", 256) * MIB;
        error = ledger_charge(card_of(device), bytes);
        contexts[device] = error == OK;
    }
    spin_unlock(&lock);
    return error;
}

static const struct { int attribute, value; } ATTRIBUTES[] = {
    {1, 1024},      /* threads per block */
    {8, 48 * 1024}, /* shared memory per block */
    {10, 32},       /* warp size */
    {13, 1410000},  /* the clock, in kHz */
    {16, MULTIPROCESSORS},
    {18, 0},        /* integrated */
    {20, 0},        /* compute mode */
    {36, 1215000},  /* the memory's clock, in kHz */
    {39, THREADS_PER_MULTIPROCESSOR},
    {41, 1},        /* unified addressing */
    {75, CAPABILITY_MAJOR},
    {76, CAPABILITY_MINOR},
    {102, 0},       /* virtual memory */
    {110, 0},       /* RDMA into it */
    {115, 0},       /* pools */
    {128, 0},       /* fabric */
    {132, 0},       /* multicast */
};

int device_attribute(int *value, int attribute, int device) {
    int error = check_device(device);
    for (size_t i = 0; i < sizeof ATTRIBUTES / sizeof *ATTRIBUTES; i++) {
        if (ATTRIBUTES[i].attribute == attribute) {
            *value = ATTRIBUTES[i].value;
            return error;
        }
    }
    if (error) return error;
    char what[64];
    snprintf(what, sizeof what, "device attribute %d", attribute);
    return needs_a_gpu(what);
}
