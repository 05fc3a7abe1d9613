// Many template instances and no external name, so that any number of copies link into one program.
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace {
template <int N> struct Record {
    std::string name = "a name too long to be stored inline";
};

template <int N> __attribute__((noinline)) size_t fill() {
    static std::map<int, std::vector<Record<N>>> table;
    for (int i = 0; i < 20; i++)
        table[i % 3].emplace_back();
    return table.size();
}

template <int... N> size_t fill_all(std::integer_sequence<int, N...>) { return (fill<N>() + ...); }

#ifdef IDLE
volatile bool is_wanted = false;
#else
const bool is_wanted = true;
#endif
const size_t filled = is_wanted ? fill_all(std::make_integer_sequence<int, 12>()) : 0;
} // namespace
