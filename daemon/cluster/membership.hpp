#pragma once

#include "daemon/cluster/directory.hpp"

namespace libzap::daemon {

// This daemon's record in etcd, and the lease that keeps it there.
//
// A primary also needs a *read lease*. That runs from the last time that etcd is known to have had
// the record. Other members wait for just as long once they see the record go.
class Membership : Immovable {
 public:
  // `on_change` is told when the registration, or the contact with etcd, begins or ends.
  Membership(Etcd& etcd, Directory& directory, const ClusterConfig& config, std::uint64_t run,
             std::function<void()> on_change);

  // Joins, renews and joins again, until etcd is closed.
  Task<> run();
  Task<> leave();

  // Changes to the record go to etcd soon after publish().
  MemberRecord& record() { return record_; }
  [[nodiscard]] const MemberRecord& record() const { return record_; }
  void publish();

  [[nodiscard]] std::uint64_t registration() const { return record_.registration; }
  [[nodiscard]] bool has_joined() const { return has_joined_; }
  [[nodiscard]] bool has_contact() const { return registration() != 0 && has_contact_; }
  [[nodiscard]] std::string fault() const;  // why it has none, or ""

  // The last failure to join, and since when the cluster has been refusing this member.
  [[nodiscard]] const Outcome& failure() const { return failure_; }
  [[nodiscard]] Time refused_since() const { return refused_since_; }
  [[nodiscard]] std::size_t tries() const { return tries_; }

  // The read lease is renewed while there are primaries.
  void count_primary(int change) { primaries_ += change; }
  Task<> renew_read_lease();
  [[nodiscard]] std::chrono::milliseconds read_lease_left() const;

 private:
  Task<> join();
  void check_welcome() const;
  Task<> renew();
  Task<> put_record(std::uint64_t revision, std::uint64_t lease);
  void end_registration(std::uint64_t registration);
  void note(const Outcome& failure);

  Etcd& etcd_;
  Directory& directory_;
  const ClusterConfig config_;
  const std::function<void()> on_change_;
  MemberRecord record_;
  bool has_joined_ = false;  // at any time
  bool must_publish_ = false;
  bool has_contact_ = false;
  Time renewed_at_;
  region::LeaseClock::time_point read_lease_end_;
  int primaries_ = 0;
  Outcome failure_;
  Time refused_since_ = kNever;
  std::size_t tries_ = 0;
  Event woken_;
};

}  // namespace libzap::daemon
