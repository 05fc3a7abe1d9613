// An order book in maps, strings, streams and shared pointers. Usage: containers [ORDERS]
#include <cstdio>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

struct Order {
    std::string customer;
    std::vector<int> items;
};

int main(int argc, char **argv) {
    const long orders = argc > 1 ? std::stol(argv[1]) : 400000;
    std::mt19937 random(1);
    std::map<std::string, std::shared_ptr<Order>> by_reference;
    std::unordered_map<std::string, std::vector<std::shared_ptr<Order>>> by_customer;
    for (long i = 0; i < orders; i++) {
        auto order = std::make_shared<Order>();
        order->customer = "customer-number-" + std::to_string(random() % 5000);
        for (int items = 1 + random() % 4; items > 0; items--)
            order->items.push_back(random() % 1000);
        std::ostringstream reference;
        reference << "order-reference-" << random() % (orders / 4);
        by_reference[reference.str()] = order;
        auto &history = by_customer[order->customer];
        if (history.size() == 16)
            history.clear();
        history.push_back(order);
    }
    size_t items = 0;
    for (const auto &[reference, order] : by_reference)
        items += order->items.size();
    std::printf("%zu\n", items);
}
