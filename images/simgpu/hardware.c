/* The simulated cards, which are the same for every process of the trial. */
#include "sim.h"

int card_count(void) {
    long count = env_number("RLMATRIX_SIM_GPUS", 1);
    return count < MAX_DEVICES ? count : MAX_DEVICES;
}

long card_memory(void) { return env_number("RLMATRIX_SIM_MEMORY_MIB", 8192) * MIB; }

/* The first eight digits of a card's UUID are its index, which makes it easy to parse. */
void card_uuid(int card, unsigned char uuid[16]) {
    memset(uuid, 0, 16);
    uuid[3] = card;
}
