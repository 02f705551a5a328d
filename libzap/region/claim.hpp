#pragma once

#include "libzap/region/route.hpp"
#include "libzap/region/version_history.hpp"

namespace libzap::region {

// A hold or a draft: a slot that the daemon keeps for this client's session, across reconnections.
// Destroying a claim gives the slot up, without waiting. One thread at a time may use it.
class Claim : Immovable {
 public:
  using Ptr = std::shared_ptr<Claim>;

  // Makes the call, kHold or kDraft, on the region `target`. A draft waits for its turn.
  static Task<Ptr> request(Route& route, const Target& target, Method method, std::string encoded);
  Claim(const Route& route, Target target)
      : client_(route.client().shared_from_this()), route_(route), target_(std::move(target)) {}
  ~Claim();

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] std::uint64_t capacity() const { return capacity_; }  // of the slot

  // The region as it was at the grant.
  [[nodiscard]] const Description& description() const { return description_; }

  // This comes before the slot is mapped. Any thread may call it.
  void note_mapping();

  // Each of these ends the claim, and throws Failure if the claim has lapsed.
  Task<Version> commit(std::uint64_t length, const BlockSet& written, VersionHistory& history);
  Task<> release();

 private:
  Task<std::string> end_by(Method method, std::string encoded,
                           std::optional<ConnectionLost>& first_loss);
  void give_up() noexcept;
  [[nodiscard]] bool is_mapped_in_child() const;

  const std::shared_ptr<Client> client_;
  Route route_;
  Client* member_ = nullptr;  // that has granted it
  Target target_;             // its token is 0 once the claim is over
  Description description_;
  std::uint64_t capacity_ = 0;

  static constexpr std::uint64_t kUnmapped = UINT64_MAX;
  std::atomic<std::uint64_t> mapped_at_ = kUnmapped;  // fork_steps at the first mapping
};

}  // namespace libzap::region
