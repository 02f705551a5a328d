#include "daemon/cluster/membership.hpp"

namespace libzap::daemon {

using namespace std::chrono_literals;
using region::LeaseClock;

Membership::Membership(Etcd& etcd, Directory& directory, const ClusterConfig& config,
                       std::uint64_t run, std::function<void()> on_change)
    : etcd_(etcd),
      directory_(directory),
      config_(config),
      on_change_(std::move(on_change)),
      record_{{config.member, region::Host::own()}, run} {}

void Membership::publish() {
  must_publish_ = true;
  woken_.notify_all();
}

Task<> Membership::run() {
  const auto is_wanted = [this] {
    return etcd_.is_open() && record_.state != MemberRecord::State::kLeaving;
  };
  while (is_wanted()) {
    const Time began = Clock::now();
    Task<> step = registration() == 0 ? join() : renew();
    const Outcome failure = co_await outcome_of(std::move(step));
    if (!is_wanted()) {
      break;
    }
    note(failure);
    if (failure) {
      co_await etcd_.pause(100ms);
    } else if (registration() != 0 && !must_publish_) {
      co_await woken_.wait(began + config_.read_lease() / 3);
    }
  }
}

// One failure is no news, as the next endpoint may answer.
void Membership::note(const Outcome& failure) {
  ++tries_;
  failure_ = failure;
  const bool is_refused = failure && failure->status() == ZAP_ERR_EXISTS;
  refused_since_ = is_refused ? std::min(refused_since_, Clock::now()) : kNever;
  const bool has_contact = registration() != 0 && Clock::now() < renewed_at_ + config_.read_lease();
  if (std::exchange(has_contact_, has_contact) == has_contact) {
    return;
  }
  if (has_contact) {
    log::announce(fmt::format("{} the cluster '{}' as '{}'",
                              std::exchange(has_joined_, true) ? "back in" : "joined", config_.name,
                              config_.member));
  } else {
    log::warn("{}; its replicated regions pause", fault());
  }
  on_change_();
}

std::string Membership::fault() const {
  if (has_contact()) {
    return "";
  }
  return fmt::format("the member '{}' is out of touch with its cluster: {}", config_.member,
                     failure_ ? failure_->what() : "it has no lease in etcd");
}

// A member that has once been in the cluster may differ, as a change reaches one member at a time.
void Membership::check_welcome() const {
  const MemberRecord* other = nullptr;
  for (const auto& [name, each] : directory_.members()) {
    if (name == config_.member) {
      throw Failure(ZAP_ERR_EXISTS,
                    "another daemon, at {}, is the member '{}'; give each its own cluster.member",
                    each.member.addresses.empty() ? "no address" : each.member.addresses.front(),
                    name);
    }
    other = other != nullptr && other->rights == record_.rights ? other : &each;
  }
  if (other != nullptr && other->rights != record_.rights && !has_joined_) {
    throw Failure(
        ZAP_ERR_EXISTS,
        "it would give other rights than the member '{}'; all members need the same auth, "
        "spaces and publish sections and the same keys, or without auth the same "
        "~/.config/zap/key",
        other->member.name);
  }
}

// A record of this very run is from before a restart in place, or from a try that had no answer.
Task<> Membership::join() {
  co_await directory_.reload();
  const MemberRecord* own = directory_.member(config_.member);
  std::uint64_t lease = own != nullptr && own->run == record_.run ? own->registration : 0;
  if (lease != 0 && !has_joined_) {
    record_.state = own->state;
  }
  if (directory_.secret().empty()) {
    Etcd::Transaction first;
    first.conditions.emplace_back(directory_.secret_key(), 0);
    first.changes.push_back({directory_.secret_key(), region::Key::generate()});
    co_await etcd_.commit(first);
  }
  if (lease == 0) {
    check_welcome();
    lease = co_await etcd_.grant(config_.time_to_live());
    co_await put_record(0, lease);
  } else {
    must_publish_ = true;
  }
  record_.registration = lease;
  co_await renew();
}

Task<> Membership::put_record(std::uint64_t revision, std::uint64_t lease) {
  Etcd::Transaction transaction;
  transaction.conditions.emplace_back(directory_.member_key(), revision);
  transaction.changes.push_back({directory_.member_key(), record_.text(), 0, lease});
  const Etcd::Result result = co_await etcd_.commit(transaction);
  if (!result.has_succeeded) {
    throw Failure(ZAP_ERR_BUSY, "its record in etcd has just changed");
  }
  if (record_.state != MemberRecord::State::kLeaving) {
    co_await directory_.await_revision(result.revision, Clock::now() + 1s);
  }
}

void Membership::end_registration(std::uint64_t registration) {
  if (registration == record_.registration) {
    record_.registration = 0;
    read_lease_end_ = {};
    woken_.notify_all();
  }
}

Task<> Membership::renew() {
  const std::uint64_t lease = registration();
  const bool is_alive = co_await etcd_.keep_alive(lease);
  const MemberRecord* own = directory_.member(config_.member);
  if (!is_alive || own == nullptr || own->registration != lease) {
    end_registration(lease);
    co_return;
  }
  renewed_at_ = Clock::now();
  if (primaries_ > 0) {
    co_await renew_read_lease();
  }
  if (must_publish_) {
    const Etcd::Result now = co_await etcd_.get(directory_.member_key());
    const std::string text = record_.text();
    if (!now.entries.empty() && now.entries.front().lease == lease &&
        now.entries.front().value != text) {
      co_await put_record(now.entries.front().revision, lease);
    }
    must_publish_ = text != record_.text();
  }
}

Task<> Membership::renew_read_lease() {
  const std::uint64_t lease = registration();
  const LeaseClock::time_point asked = LeaseClock::now();
  const Etcd::Result now = co_await etcd_.get(directory_.member_key());
  if (now.entries.empty() || now.entries.front().lease != lease) {
    end_registration(lease);
  } else if (lease == registration()) {
    const auto for_drift = config_.read_lease() / 100;  // between the rates of two hosts' clocks
    read_lease_end_ = std::max(read_lease_end_, asked + config_.read_lease() - for_drift);
  }
}

std::chrono::milliseconds Membership::read_lease_left() const {
  return std::max(
      0ms, std::chrono::floor<std::chrono::milliseconds>(read_lease_end_ - LeaseClock::now()));
}

// The caller has ended every term, so that the others need not wait for the read lease.
Task<> Membership::leave() {
  const std::uint64_t lease = registration();
  record_.state = MemberRecord::State::kLeaving;
  end_registration(lease);
  if (lease != 0) {
    const Etcd::Result now = co_await etcd_.get(directory_.member_key());
    if (!now.entries.empty() && now.entries.front().lease == lease) {
      co_await put_record(now.entries.front().revision, lease);
      co_await etcd_.revoke(lease);
    }
  }
}

}  // namespace libzap::daemon
