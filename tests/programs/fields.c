// Writes to one member on each page of a static object, so that each write is a page fault.
struct cpu {
    char before[4096];
    long hits;
    char after[4088];
};

struct stats {
    char gap[8192];
    struct cpu per_cpu[2];
};

static volatile struct stats stats;

int main(void) {
    stats.per_cpu[0].hits = 1;
    stats.per_cpu[1].hits = 1;
    return 0;
}
