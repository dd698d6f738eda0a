// Keeps g++ busy for some seconds with the standard library's templates.
#include <algorithm>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <unordered_map>
#include <variant>

template <int N>
struct Item {
	int key;
	std::string text;
	bool operator<(const Item &other) const
	{
		return key < other.key;
	}
};

template <int N>
std::string digest(const std::string &input)
{
	std::vector<Item<N>> items;
	std::map<std::string, std::variant<int, Item<N>>> index;
	std::mt19937 random(N);
	std::regex word("[a-z]+");
	std::ostringstream output;

	for (std::sregex_iterator at(input.begin(), input.end(), word), end; at != end; ++at)
		items.push_back({ static_cast<int>(random()), at->str() });
	std::stable_sort(items.begin(), items.end());
	for (const auto &item : items)
		index[item.text] = item;
	output << std::async([&] { return index.size(); }).get();
	if constexpr (N > 0)
		output << digest<N - 1>(input);
	return output.str();
}

int main(int argc, char **argv)
{
	std::cout << digest<5>(argv[argc - 1]) << '\n';
}
