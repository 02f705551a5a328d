#pragma once

#include "libzap/region/rail.hpp"

namespace libzap::region {

class Client;

// No shorter transfer is striped.
constexpr std::size_t kShortestStriped = 128 * kKiB;

// The rails of one of a client's addresses. The *lead* rail has the client's connection, and so the
// calls and the small operations. The *side* rails join its session, carry only pieces of long
// transfers, and end when it does. Any thread may use it.
class Rails : Immovable {
 public:
  Rails(Client& client, const Address& address);

  [[nodiscard]] std::vector<RailPtr> all() const;

  // The rails that could be the next lead, with those last that have failed.
  [[nodiscard]] std::vector<RailPtr> candidates_for_lead() const;

  // Makes `rail` the lead, asks the daemon for more rails, and has the others join.
  Task<> lead_with(RailPtr rail, ConnectionPtr connection, std::chrono::milliseconds patience);

  // Gives the rails that the user has named a moment to join. Throws Failure if one is foreign.
  Task<> await_named();
  void note_tried() { tried_.set(); }
  [[nodiscard]] bool is_awaited() const { return Clock::now() < awaited_until_.load(); }

  // may_stripe() is a quick test that comes before should_stripe().
  [[nodiscard]] bool may_stripe() const { return may_stripe_.load(std::memory_order_relaxed); }
  bool should_stripe(zap_op_kind kind, std::uint64_t bytes);

  // Learned rails cost the daemon a connection each, so they join only once they are needed.
  [[nodiscard]] bool are_all_needed() const { return are_all_needed_; }
  void need_all();

  // For how many ticks the lead may be silent. That doubles whenever a new lead is soon cut, since
  // a path may be so slow that one operation takes that long.
  [[nodiscard]] unsigned patience_with_lead() const { return patience_with_lead_; }
  void note_lead_cut(bool soon);
  static constexpr unsigned kPatience = 5;

 private:
  using Lock = std::unique_lock<std::mutex>;

  Task<> search(ConnectionPtr lead, std::chrono::milliseconds patience);
  static Task<> search_again(std::shared_ptr<Client> client, Rails& rails, ConnectionPtr lead);
  void watch(const ConnectionPtr& lead);

  Client& client_;
  std::atomic<bool> may_stripe_;
  std::atomic<bool> are_all_needed_ = false;
  std::atomic<unsigned> patience_with_lead_ = kPatience;
  Event tried_;
  std::atomic<Time> awaited_until_{};

  mutable std::mutex mutex_;
  std::vector<RailPtr> all_;  // the named ones first; none ever leaves
  std::weak_ptr<Connection> lead_;
  bool has_had_lead_ = false;
  bool is_watched_ = false;    // that lead
  Time next_search_ = kNever;  // for rails that have come up since the login
};

}  // namespace libzap::region
