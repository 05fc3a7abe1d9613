// Every allocation is made deep inside the STL.
#include <map>
#include <string>
#include <vector>

int main() {
    std::vector<double> samples(1 << 20);
    std::map<int, std::string> names;
    for (int key = 0; key < 10000; key++)
        names[key] = std::string(200, 'x');
    return samples[names.size()] != 0;
}
