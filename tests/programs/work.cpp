// Templates, namespaces, operators and lambdas, for demangling and inlined frames.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace store {
template <typename Key> struct Index {
    std::map<Key, long> counts;
    __attribute__((noinline)) long &operator[](const Key &key) { return counts[key]; }
};

__attribute__((noinline)) long ranked(std::vector<long> values) {
    std::sort(values.begin(), values.end(), [](long a, long b) { return a % 1009 < b % 1009; });
    return values.front();
}
}

int main() {
    long total = 0;
    for (int round = 0; round < 60; round++) {
        store::Index<std::string> index;
        std::vector<long> values;
        for (long i = 0; i < 20000; i++) values.push_back(index[std::to_string(i * 7919 % 5003)] += i);
        total += store::ranked(values);
    }
    return total == 1;
}
