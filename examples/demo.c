// The program that demo.data recorded. It needs no C library, so its binary is a few kilobytes.
//
//   cc -g -fdebug-prefix-map=$PWD=. -nostdlib -static -Wl,--build-id -o demo demo.c
//   perf record -N -g -e cpu-clock:u -F 999 --sample-cpu -o demo.data ./demo

struct {
    long total;
    struct { long hits, misses; } per_cpu[4];
} stats;

static unsigned values[2048];

static inline __attribute__((always_inline)) unsigned mix(unsigned state) {
    state ^= state << 13;
    state ^= state >> 17;
    return state ^ state << 5;
}

void generate(unsigned seed) {
    for (int i = 0; i < 2048; i++) {
        for (int round = 0; round < 10; round++) seed = mix(seed);
        values[i] = seed;
    }
}

int partition(int low, int high) {
    unsigned pivot = values[high];
    for (int i = low; i <= high; i++) {
        unsigned value = values[i];
        if (value <= pivot) values[i] = values[low], values[low++] = value;
    }
    return low - 1;
}

void sort(int low, int high) {
    if (low >= high) return;
    int middle = partition(low, high);
    sort(low, middle - 1);
    sort(middle + 1, high);
}

int search(unsigned wanted) {
    int low = 0, high = 2047;
    while (low < high) {
        int middle = (low + high) / 2;
        if (values[middle] < wanted) low = middle + 1; else high = middle;
    }
    return values[low] == wanted;
}

void prepare(unsigned seed) {
    generate(seed);
    sort(0, 2047);
}

void serve(unsigned seed) {
    for (int i = 0; i < 1500; i++) {
        seed = mix(seed);
        if (search(seed)) stats.per_cpu[i % 4].hits++; else stats.per_cpu[i % 4].misses++;
        stats.total++;
    }
}

void run(void) {
    for (unsigned batch = 1; batch <= 800; batch++) {
        prepare(batch);
        serve(batch);
    }
}

// Calls run, and then exits.
__asm__(".globl _start; _start: xor %ebp, %ebp; call run; mov $60, %eax; xor %edi, %edi; syscall");
