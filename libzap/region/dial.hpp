#pragma once

#include "libzap/region/login.hpp"
#include "libzap/region/name_lookup.hpp"

namespace libzap::region {

// One try at an address: it looks the host up, connects and logs in.
class Dial : Immovable {
 public:
  explicit Dial(const Address& address)
      : address_(address), lookup_(std::make_shared<NameLookup>(address)) {}

  // If it fails, its connection has ended.
  Task<ConnectionPtr> run(Login& login, Login::Terms terms, Group* group, Settings settings);

  // Makes run() fail soon, or aborts the connection that it has made. Returns that connection, if
  // there is one yet. Any thread may call this.
  ConnectionPtr abandon();

 private:
  const Address address_;
  const std::shared_ptr<NameLookup> lookup_;

  std::mutex mutex_;
  ConnectionPtr connection_;
  bool is_abandoned_ = false;
};

}  // namespace libzap::region
