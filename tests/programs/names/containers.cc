// Templates, lambdas and a local class, which inline deeply.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace shop
{
__attribute__((noinline)) long tally(std::map<std::string, long> &counts,
                                     std::vector<std::string> words)
{
	struct Longer {
		bool operator()(const std::string &a, const std::string &b) const
		{
			return a.size() > b.size();
		}
	};

	std::make_heap(words.begin(), words.end(), Longer());
	std::for_each(words.begin(), words.end(), [&](const std::string &word) { counts[word]++; });
	return static_cast<long>(counts.size());
}
} // namespace shop

int main(int argc, char **argv)
{
	std::map<std::string, long> counts;

	return static_cast<int>(shop::tally(counts, { argv, argv + argc }));
}
