// Runs the function NAME: briefly if it has an argument, or else for a minute, in turn with code that it generates.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) void NAME(long turns) {
    for (long i = 0; i < turns; i++) sink += i;
}

int main(int count, char **arguments) {
    if (count > 1) return NAME(30000000), !arguments;
    // 1: dec %rdi; jnz 1b; ret
    static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void (*generated)(long) = memcpy(page, loop, sizeof loop);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx in_generated\n", (unsigned long)page, sizeof loop);
    fclose(map);
    puts("ready");
    fflush(stdout);
    alarm(60);
    for (;;) NAME(1000000), generated(2000000);
}
