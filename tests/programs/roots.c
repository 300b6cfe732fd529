// Work in a fiber, or else in the main thread and another.
#include <pthread.h>
#include <string.h>

#define FUNCTION __attribute__((noinline))

static volatile unsigned long sink;

FUNCTION void spin(void) {
    for (long i = 0; i < 50000000; i++) sink += i;
}

#ifdef FIBER
#include <ucontext.h>

FUNCTION void fiber(void) { spin(); sink++; }

int main(void) {
    static char stack[1 << 16];
    ucontext_t home, away;
    getcontext(&away);
    // What lies above the fiber's first frame is no frame.
    away.uc_stack.ss_sp = memset(stack, 'x', sizeof stack);
    away.uc_stack.ss_size = sizeof stack / 2;
    away.uc_link = &home;
    makecontext(&away, fiber, 0);
    return swapcontext(&home, &away);
}
#else
FUNCTION void *thread(void *unused) { spin(); sink++; return unused; }

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, thread, NULL);
    spin();
    return pthread_join(other, NULL);
}
#endif
