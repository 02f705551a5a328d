#pragma once

#include "libzap/region/client.hpp"

namespace libzap::region {

// The daemon's memory, as one connection reaches it.
struct Binding {
  ConnectionPtr connection;
  MapReference map;
};

// The maps of one RemoteMemory on the side rails. A key is good on one connection only, so each
// rail opens the memory for itself, in the background. Any thread may use it.
class SideMaps : public std::enable_shared_from_this<SideMaps>, Immovable {
 public:
  SideMaps(OpenRequest request, std::uint64_t size) : request_(std::move(request)), size_(size) {}

  struct Found {
    MapReference map;  // or null
    bool is_opening = false;
  };
  Found find(Client& client, const Rail& rail, const ConnectionPtr& connection);

  // The rail is not used for a while, as it has failed to open the memory or to carry a piece.
  void avoid(const Rail& rail, const ConnectionPtr& connection);

  // The memory may have moved.
  void clear();

 private:
  struct Entry {
    std::weak_ptr<Connection> connection;
    MapReference map{};
    Time next_try = kNever;
  };

  static Task<> open(std::shared_ptr<SideMaps> self, std::size_t rail, ConnectionPtr connection);
  void settle(std::size_t rail, const ConnectionPtr& connection, MapReference map);

  const OpenRequest request_;
  const std::uint64_t size_;

  std::mutex mutex_;
  std::map<std::size_t, Entry> entries_;  // by the rail's number
};

}  // namespace libzap::region
