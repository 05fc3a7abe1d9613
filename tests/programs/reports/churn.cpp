#include <string>
#include <vector>

volatile size_t total;
__attribute__((noipa)) size_t score(std::string name) { return name[3]; }

__attribute__((noinline)) void score_often(const std::string &name) {
    for (int count = 0; count < 1500000; count++)
        total += score(name);
}

__attribute__((noinline)) void collect() {
    std::vector<int> ids;
    for (int id = 0; id < 50000; id++)
        ids.push_back(id);
    total += ids.size();
}

int main() {
    score_often("a-customer-with-a-long-name");
    for (int round = 0; round < 1000; round++)
        collect();
}
