// Each function reaches members in one way. After `//=` comes every member that its instructions touch,
// with a `?` if it may go unnamed.
#include <stdlib.h>

#define CASE __attribute__((noinline, used))

struct price { long net, tax; };
typedef struct { int x, y; } point;

struct order {
    struct order *next;
    int id;
    char flag;
    struct price price;
    long slots[8];
    struct { long hits, misses; } per_cpu[4];
    point at;
    union { long wide; int narrow; } either;
    union { long count; double ratio; };
    unsigned urgent : 1, retries : 5;
    struct customer *customer;
    long (*rate)(long);
};

struct customer { long visits; struct price credit; char name[]; };
struct counts { int bytes[128], letters[26]; };
struct header { long kind, length; };

struct order orders[1000];
struct price limits;
void observe(volatile void *anything);

//= struct order: id, next, price.tax
CASE long by_pointer(struct order *order) {
    long sum = 0;
    for (; order; order = order->next) sum += order->price.tax * order->id;
    return sum;
}

//= struct order: at.y, price.net
CASE long along_an_array(struct order *all, long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) sum = sum * 3 + (all[i].price.net ^ all[i].at.y);
    return sum;
}

//= struct order: price.tax
CASE long by_index(struct order *all, long index) { return all[index].price.tax; }

//= struct order: per_cpu[].misses, slots[2], slots[]
CASE long inside_arrays(struct order *order, int slot, long cpu) {
    return order->slots[slot] * order->slots[2] + order->per_cpu[cpu].misses;
}

// Where the compiler folds the constant, the offset lies among `bytes`, and nothing is named.
//= struct counts: letters[]?
CASE int from_a_letter(struct counts *counts, long letter) { return counts->letters[letter - 'a']; }

//= struct customer: credit.tax; struct order: customer, next
CASE long through_pointers(struct order *order) { return order->next->next->customer->credit.tax; }

//= struct order: count|ratio, either.narrow
CASE long in_unions(struct order *order) { return order->either.narrow + order->count; }

//= struct order: urgent|retries
CASE long in_bits(struct order *order) { return order->retries; }

//= struct customer: name[]
CASE char past_the_end(struct customer *customer, long index) { return customer->name[index]; }

//= struct order: id; struct price: tax
CASE long of_statics(long index) { return orders[index].id + limits.tax; }

//= point: y
CASE int by_typedef(point *at) { return at->y; }

//= struct price: net, tax
CASE long on_the_stack(long net) {
    volatile struct price own;
    own.net = net;
    observe(&own);
    return own.tax;
}

//=
CASE struct order *pick(long index) { return (struct order *)(index * 4096); }

//= struct order: flag
CASE char from_a_call(long index) { return pick(index)->flag; }

//= struct order: rate
CASE long calling_a_member(struct order *order) { return order->rate(1) + 1; }

// What lies after a header is not another header.
//=
CASE long by_a_cast(struct header *header) { return ((struct order *)header)->price.net; }

// Nor is what follows it an array of headers.
//=
CASE long after_a_header(struct header *header, long index) { return ((struct price *)(header + 1))[index].tax; }

// Either member may be meant.
//=
CASE long one_of_two(struct order *order, long which) { return *(long *)((char *)order + (which & 1 ? 16 : 24)); }

CASE void observe(volatile void *anything) { __asm__ volatile("" : : "r"(anything) : "memory"); }

int main(int count, char **arguments) {
    enum { COUNT = 100000 };
    struct order *all = calloc(COUNT, sizeof *all);
    long sum = 0;
    for (int i = 0; i + 1 < COUNT; i++) all[i].next = &all[i + 1];
    for (int round = 0; round < (count > 1 ? atoi(arguments[1]) : 40); round++) {
        sum += by_pointer(all) + along_an_array(all, COUNT);
        for (int i = 0; i < COUNT; i++) {
            sum += inside_arrays(&all[i], i % 8, i % 4) + of_statics(i % 1000) + by_typedef(&all[i].at) + on_the_stack(i);
        }
        observe(all), observe(orders), observe(&limits);
    }
    return sum == 42;
}
