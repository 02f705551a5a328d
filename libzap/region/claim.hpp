#pragma once

#include "libzap/region/region.hpp"
#include "libzap/region/version_history.hpp"

namespace libzap::region {

// A slot that the daemon keeps for this connection: one that is held, or one that is being written.
// Destroying it gives the slot up, without waiting.
class Claim {
 public:
  // `head` is the versioned region's. A draft waits for its turn.
  static Claim hold(const std::shared_ptr<Region>& head);
  static Claim draft(const std::shared_ptr<Region>& head, WaitRequest expected,
                     const std::shared_ptr<VersionHistory>& history);

  Claim(Claim&&) = default;
  Claim& operator=(Claim&&) = delete;
  ~Claim();

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Record& record() const { return record_; }  // as it was granted

  // Each throws Failure if the claim has lapsed.
  Version commit(std::uint64_t length);
  void release();

 private:
  Claim(std::shared_ptr<Region> head, Method method, const std::string& request);
  std::shared_ptr<Session> take_session();

  std::shared_ptr<Region> head_;
  std::shared_ptr<Session> session_;         // until it is over
  std::shared_ptr<VersionHistory> history_;  // of a draft
  Target target_;
  Record record_;
};

}  // namespace libzap::region
