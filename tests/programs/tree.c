// Two threads that walk a call tree of 64 functions for ARGUMENT milliseconds of CPU time each.
// With a second argument, one of the functions is slower.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

typedef unsigned long word;
typedef word step(word state, int depth);
static step *const steps[64];
static long milliseconds;
static volatile int slowdown = 1;

#define STEP(n) \
    __attribute__((noinline)) word step_##n(word state, int depth) { \
        for (int i = 0; i < (40 + 0##n) * (0##n == 9 ? slowdown : 1); i++) state = state * 6364136223846793005 + n; \
        return depth ? steps[(0##n * 5 + 1 + (state >> 63)) % 64](state, depth - 1) + 1 : state; \
    }
#define NAME(n) step_##n,
#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define ALL(each) EIGHT(each, 0) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4) EIGHT(each, 5) EIGHT(each, 6) EIGHT(each, 7)
ALL(STEP)
static step *const steps[64] = {ALL(NAME)};

static void *walk(void *seed) {
    word state = (word)seed;
    struct timespec used = {0};
    while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds) {
        for (int i = 0; i < 50; i++) state = steps[state >> 61](state, 11);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return (void *)state;
}

int main(int count, char **arguments) {
    pthread_t other;
    milliseconds = atol(arguments[1]);
    if (count > 2) slowdown = atoi(arguments[2]);
    pthread_create(&other, NULL, walk, &other);
    walk(NULL);
    return pthread_join(other, NULL);
}
