// The calls that a client makes to zapd. docs/wire.md describes the exchange.
#pragma once

#include "libzap/region/codec.hpp"

namespace libzap::region {

constexpr std::uint64_t kProtocolVersion = 1;
constexpr std::size_t kLongestRequest = 64 * kKiB;

// A failure's code is a zap_err_t. ZAP_ERR_NOT_CONNECTED asks for the call on a new connection.
enum class Method : std::uint32_t {
  kHello = 0x7a640001,  // Hello -> Challenge
  kProve,               // Proof -> Proof
  kPing,                // nothing -> nothing
  kList,                // nothing -> a list of Record
  kStat,                // Target -> Record
  kOpen,                // Opening -> a share whose message is the ticket, and then Record
  kCreate,              // Order -> nothing
  kRemove,              // Target -> nothing
  kSync,                // Target -> Record
  kStatus,              // nothing -> JSON text
};
constexpr Method kLastMethod = Method::kStatus;

struct Hello {
  std::uint64_t version = kProtocolVersion;
  std::string identity;  // a key's name. Without one, the transport says who the client is.
  std::string nonce;
  std::string client;  // random, and the same on each connection that a client makes

  static auto fields(auto& self) {
    return std::tie(self.version, self.identity, self.nonce, self.client);
  }
};

struct Challenge {
  std::uint64_t version = kProtocolVersion;
  std::string nonce;

  static auto fields(auto& self) { return std::tie(self.version, self.nonce); }
};

struct Proof {
  std::string code;

  static auto fields(auto& self) { return std::tie(self.code); }
};

struct Target {
  std::string name;
  std::uint64_t id = 0;  // or 0 for whichever region has the name

  static auto fields(auto& self) { return std::tie(self.name, self.id); }
};

struct Opening {
  Target target;
  std::uint64_t access = 0;  // bits of zap_access_t
  std::uint64_t ticket = 0;

  static auto fields(auto& self) { return std::tie(self.target, self.access, self.ticket); }
};

// Identities and patterns of them.
struct Rights {
  std::vector<std::string> readers;
  std::vector<std::string> writers;

  [[nodiscard]] bool empty() const { return readers.empty() && writers.empty(); }
  static auto fields(auto& self) { return std::tie(self.readers, self.writers); }
};

struct Order {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t flags = 0;  // bits of enum zap_region_flag
  Rights rights;

  static auto fields(auto& self) { return std::tie(self.name, self.size, self.flags, self.rights); }
};

// The last four are random numbers, by which a client tells what has happened to a region.
struct Record {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t flags = 0;
  std::uint64_t access = 0;           // what the caller may do
  std::uint64_t saved_ms = 0;         // when its last checkpoint began, in Unix time
  std::uint64_t id = 0;               // lasts as long as its content does
  std::uint64_t placement = 0;        // names the memory that it is in
  std::uint64_t epoch = 0;            // names this run of the daemon
  std::vector<std::uint64_t> intact;  // earlier epochs, from which no write was lost

  static auto fields(auto& self) {
    return std::tie(self.name, self.size, self.flags, self.access, self.saved_ms, self.id,
                    self.placement, self.epoch, self.intact);
  }
};

// Throws Failure unless `name` is 1 to 255 bytes of UTF-8 without control characters. `what` is
// such as "a region's name".
void check_name(std::string_view name, std::string_view what);

}  // namespace libzap::region
