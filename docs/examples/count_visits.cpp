// Counts its own runs in a region of zapd's, and leaves a note beside the count:
//
//   c++ -std=c++20 count_visits.cpp $(pkg-config --cflags --libs zap) -o count_visits
//   zapctl create visits --size 4K -x sock:localhost:20000
//   ./count_visits rdma:localhost:20001 sock:localhost:20000
#include <iostream>
#include <zap/zap.hpp>

int main(int argc, char** argv) try {
  const libzap::RegionClient client(std::vector<std::string>(argv + 1, argv + argc));
  libzap::Region visits = client.open("visits");

  const std::uint64_t before = visits.fetch_add(0, 1);
  const std::string note = "last seen over " + client.address();
  visits.write(8, std::as_bytes(std::span(note)));
  std::cout << "visit " << before + 1 << '\n';
} catch (const std::exception& error) {
  std::cerr << "count_visits: " << error.what() << '\n';
  return 1;
}
