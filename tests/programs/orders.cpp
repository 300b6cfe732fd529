// Each function reaches members in one way. After `//=` comes every member that its instructions touch.
#include <atomic>
#include <memory>
#include <vector>

#define CASE extern "C" __attribute__((noinline, used))

namespace shop {
struct Price { long net, tax; };
class Item { public: long weight, stock; };
class Book : public Item { public: Price price; std::atomic<long> sold; std::unique_ptr<Price> offer; };
}
using namespace shop;

//= Book: price.tax, stock
CASE long inherited(const Book &book) { return book.stock * book.price.tax; }

//= struct Price: tax
CASE long along_a_range(const Price *first, const Price *end) {
    long sum = 0;
    for (; first != end; ++first) sum = sum * 3 + first->tax;
    return sum;
}

//= struct Price: net
CASE long by_a_typedef(std::vector<Price>::const_pointer price) { return price->net; }

//= Book: sold._M_i
CASE long atomically(Book *book) { return book->sold.fetch_add(1, std::memory_order_relaxed); }

int main() {
    std::vector<Book> books(100000);
    std::vector<Price> prices(100000);
    long sum = 0;
    for (int round = 0; round < 100; round++) {
        for (Book &book : books) sum += inherited(book) + atomically(&book);
        sum += along_a_range(prices.data(), prices.data() + prices.size());
    }
    return sum == 42;
}
