#include <vector>

struct Document {
    std::vector<char> body;
};

void *volatile sink;

int main() {
    Document document{std::vector<char>(1000000)};
    std::vector<Document> all;
    all.reserve(20);
    for (int count = 0; count < 20; count++)
        all.push_back(document);
    sink = &all;
}
