#pragma once

#include "libzap/region/client.hpp"

namespace libzap::region {

// Has the daemon count a region as open in this client, from before the first kOpen until this
// object's end. A RemoteMemory owns it, and keeps the client alive. One coroutine at a time may use
// it.
class OpenHandle : Immovable {
 public:
  OpenHandle(Client& client, Target target) : client_(client), target_(std::move(target)) {}
  ~OpenHandle() { close(); }

  // Returns the handle's number at that member, and closes it at any other.
  std::uint64_t number_at(Client& member) {
    if (member_ != &member) {
      close();
      number_ = member.holdings().add_handle(target_);
      member_ = &member;
    }
    return number_;
  }

  void note_opened(const Description& region) {
    if (member_->holdings().note_opened(number_, region)) {
      member_->follower().wake();
    }
    if (!region.members.empty() && region.expire_ms != 0 && target_.shard == 0 && !guard_) {
      guard_ = client_.expiry_guard().add({target_.name, region.id},
                                          std::chrono::milliseconds(region.expire_ms));
    }
  }

 private:
  void close() {
    if (member_ != nullptr) {
      std::exchange(member_, nullptr)->holdings().remove_handle(number_);
    }
  }

  Client& client_;
  const Target target_;
  std::shared_ptr<ExpiryGuard::Guarded> guard_;
  Client* member_ = nullptr;
  std::uint64_t number_ = 0;
};

}  // namespace libzap::region
