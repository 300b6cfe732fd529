// Waits whose causes and lengths are known. The argument chooses one.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER, idle_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static volatile int is_held;
static int requests[2], replies[2];

static inline __attribute__((always_inline)) void spin(long milliseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 20000; i++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < milliseconds);
}

FUNCTION void *serial(void *unused) { spin(200); return unused; }
FUNCTION void *parallel(void *unused) { spin(200); return unused; }

// Holds the lock for 200 ms from when it has a waiter, which glibc marks with a 2.
FUNCTION void *hold(void *unused) {
    pthread_mutex_lock(&queue_lock);
    is_held = 1;
    while (__atomic_load_n((int *)&queue_lock, __ATOMIC_RELAXED) != 2) usleep(100);
    usleep(200000);
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

FUNCTION void want(void) {
    pthread_mutex_lock(&queue_lock);
    pthread_mutex_unlock(&queue_lock);
}

FUNCTION void *idle(void *unused) {
    pthread_mutex_lock(&idle_lock);
    pthread_cond_wait(&work_arrived, &idle_lock);
    pthread_mutex_unlock(&idle_lock);
    return unused;
}

FUNCTION void flush_log(void) { usleep(200000); }

// Answers a request after 100 ms of work and 200 ms of sleep.
FUNCTION void *serve(void *unused) {
    char byte;
    pthread_setname_np(pthread_self(), "server");
    if (read(requests[0], &byte, 1) == 1) spin(100), flush_log();
    return write(replies[1], &byte, 1) == 1 ? unused : NULL;
}

// Contends for the kernel's lock on the address space.
FUNCTION void *remap(void *rounds) {
    for (long i = 0; i < (long)rounds; i++) {
        char *memory = mmap(NULL, 8 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(memory, 1, 8 << 12);
        munmap(memory, 8 << 12);
    }
    return NULL;
}

FUNCTION void *leak(void) { return memset(malloc(1000), 1, 1000); }
FUNCTION void borrow(void) { free(realloc(malloc(10), 3000)); }

int main(int count, char **arguments) {
    pthread_t first, second;
    char byte = 0;
    if (!strcmp(arguments[1], "lock")) {
        pthread_create(&first, NULL, idle, NULL);
        pthread_create(&second, NULL, hold, NULL);
        while (!is_held) usleep(100);
        want();
        usleep(200000);
        pthread_cond_signal(&work_arrived);
    } else if (!strcmp(arguments[1], "request")) {
        if (pipe(requests) || pipe(replies)) return 1;
        pthread_create(&first, NULL, serve, NULL);
        if (write(requests[1], &byte, 1) != 1 || read(replies[0], &byte, 1) != 1) return 1;
    } else if (!strcmp(arguments[1], "remap")) {
        void *rounds = (void *)(count > 2 ? atol(arguments[2]) : 3000);
        pthread_create(&first, NULL, remap, rounds);
        pthread_create(&second, NULL, remap, rounds);
        remap(rounds);
        pthread_join(second, NULL);
    } else if (!strcmp(arguments[1], "heap")) {
        for (int i = 0; i < 7; i++) leak(), borrow();
        char *memory = mmap(NULL, 1000 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, 1000 << 12, MADV_NOHUGEPAGE);
        for (int page = 0; page < 1000; page++) memory[page << 12] = 1;
        return 0;
    } else {
        serial(NULL);
        pthread_create(&first, NULL, parallel, NULL);
        parallel(NULL);
    }
    return pthread_join(first, NULL);
}
