#include "tools/suggestion.hpp"

#include <algorithm>
#include <cctype>
#include <map>

namespace libzap::tools {
namespace {

// Counts the letters to add, drop, change or swap with a neighbour.
std::size_t edit_distance(const std::string& from, const std::string& to) {
  std::vector<std::vector<std::size_t>> cost(from.size() + 1,
                                             std::vector<std::size_t>(to.size() + 1));
  for (std::size_t row = 0; row <= from.size(); ++row) {
    for (std::size_t column = 0; column <= to.size(); ++column) {
      std::size_t& here = cost[row][column] = std::max(row, column);
      if (row > 0 && column > 0) {
        here = std::min({cost[row - 1][column] + 1, cost[row][column - 1] + 1,
                         cost[row - 1][column - 1] + (from[row - 1] == to[column - 1] ? 0 : 1)});
      }
      if (row > 1 && column > 1 && from[row - 1] == to[column - 2] &&
          from[row - 2] == to[column - 1]) {
        here = std::min(here, cost[row - 2][column - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

}  // namespace

std::string suggest_command(const std::string& typed, const std::vector<std::string>& commands) {
  constexpr std::size_t kLongest = 32;
  static const std::map<std::string, std::string> other_names{
      {"cat", "read"},    {"cp", "copy"},   {"delete", "rm"}, {"get", "read"}, {"list", "ls"},
      {"move", "rename"}, {"mv", "rename"}, {"put", "write"}, {"remove", "rm"}};
  std::string word = typed.substr(0, kLongest);
  std::ranges::transform(word, word.begin(), [](unsigned char letter) {
    return static_cast<char>(std::tolower(letter));
  });
  if (other_names.contains(word)) {
    return other_names.at(word);
  }
  const auto distance = [&](const std::string& command) { return edit_distance(word, command); };
  const std::string& nearest = *std::ranges::min_element(commands, {}, distance);
  return distance(nearest) <= std::max<std::size_t>(1, word.size() / 3) ? nearest : "";
}

}  // namespace libzap::tools
