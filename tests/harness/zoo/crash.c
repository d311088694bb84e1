/* Stands in for a driver: stripped, so that only `boom` and its like have names. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static __attribute__((noinline)) void hidden(volatile int *nowhere) { *nowhere = 1; }
static void *in_thread(void *nowhere) { hidden(nowhere); return NULL; }
void (*volatile bad_function)(void) = (void (*)(void))0x1234;
void *volatile null;
volatile size_t many = 4096;
volatile int done;

void boom(void) { hidden(null); done = 1; }
void give_up(void) { abort(); }
void jump(void) { bad_function(); done = 1; }
void boom_in_libc(void) { memset(null, 1, many); done = 1; }

void boom_in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
}

void deadlock(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    done = write(1, "under way\n", 10);
    pthread_mutex_lock(&lock);
    done = 1;
}
