// Threads, a rename, fork and exec, recursion, inlining, a signal handler, the C library, the vdso and the kernel.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))

static volatile unsigned long sink;
static long scale = 1;

static inline __attribute__((always_inline)) void inlined_step(long i) { sink += i * i; }

FUNCTION void spin(long turns) {
    for (long i = 0; i < turns; i++) inlined_step(i);
}

FUNCTION void recurse(int depth) {
    if (depth) recurse(depth - 1); else spin(4000000);
    sink++;
}

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

FUNCTION void use_libc(void) {
    int numbers[4000];
    struct timespec now;
    for (int i = 0; i < 4000; i++) numbers[i] = rand() % 100000, clock_gettime(CLOCK_MONOTONIC, &now);
    qsort(numbers, 4000, sizeof *numbers, compare);
    sink += numbers[7];
}

FUNCTION void use_kernel(void) {
    static char buffer[1 << 16];
    int zero = open("/dev/zero", O_RDONLY);
    for (int i = 0; i < 600; i++) sink += read(zero, buffer, sizeof buffer);
    close(zero);
}

// Its frame address is a DWARF expression, and not a register plus an offset.
FUNCTION void realign(int size) {
    _Alignas(64) volatile char aligned[64];
    volatile char varying[size];
    aligned[0] = varying[0] = 1;
    spin(1000000 + aligned[0] + varying[0]);
    sink++;
}

FUNCTION void on_signal(int number) { spin(2000000 + number); sink++; }

FUNCTION void *worker(void *name) {
    for (int round = 0; round < 10 * scale; round++) {
        if (round == 4) prctl(PR_SET_NAME, name);
        recurse(round % 6);
        realign(round + 1);
        use_libc();
        use_kernel();
        raise(SIGUSR1);
    }
    return NULL;
}

int main(int count, char **arguments) {
    signal(SIGUSR1, on_signal);
    if (count > 1 && !strcmp(arguments[1], "child")) return worker("renamed child") != NULL;
    if (count > 1) scale = atol(arguments[1]);
    pthread_t thread;
    pthread_create(&thread, NULL, worker, "renamed thread");
    if (!fork()) {
        recurse(3);
        execl(arguments[0], arguments[0], "child", NULL);
    }
    worker("renamed main");
    pthread_join(thread, NULL);
    return wait(NULL) < 0;
}
