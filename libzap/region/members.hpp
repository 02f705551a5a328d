#pragma once

#include <deque>

#include "libzap/region/connection.hpp"
#include "protocol/cluster.hpp"

namespace libzap::region {

class Client;

// What a client knows of its daemon's cluster, and its member clients, which last as long as it
// does. The *guide* is the one that it asks where a region is. Any thread may use it.
class Members : Immovable {
 public:
  explicit Members(Client& client) : client_(client) {}

  void note_login(const Connection::Greeting& greeting);
  [[nodiscard]] bool is_known() const { return is_known_; }  // whether there is a cluster
  [[nodiscard]] bool is_cluster() const { return is_cluster_; }

  // Asks the guide once. After a failure or a doubtful answer, the next one takes over. It
  // throws Failure with ZAP_ERR_ROUTE while no member serves the region.
  Task<Location> locate(const LocateRequest& request);

  Client& guide();
  void note_failure(const Client& of);

  // Throws Failure if none of the member's addresses can be used from here.
  Client& client_for(const Member& member);

  // Frees the member clients. It comes after the client's own end, when no more are made.
  void free();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Known {
    Member member;
    std::shared_ptr<Client> client;
  };

  void add_guides(const std::vector<Member>& members);

  Client& client_;
  std::atomic<bool> is_known_ = false;
  std::atomic<bool> is_cluster_ = false;

  std::mutex mutex_;
  std::string entry_;  // the member at the client's own address, as in Challenge
  std::chrono::milliseconds lease_{};
  std::multimap<std::string, Known> known_;  // by name, as a member may come back at new addresses
  std::deque<Client*> guides_;               // the present one first
  bool has_left_entry_ = false;
};

}  // namespace libzap::region
