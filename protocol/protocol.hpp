// The calls that a client makes to zapd. docs/wire.md describes the exchange.
#pragma once

#include <zap/ext.h>

#include "protocol/codec.hpp"
#include "protocol/version.hpp"

namespace libzap::region {

constexpr std::uint64_t kProtocolVersion = 2;
constexpr std::size_t kLongestRequest = 64 * kKiB;
constexpr std::size_t kPageLength = 512;  // a shorter page of a list is the last

// A failure's code is a zap_err_t. ZAP_ERR_NOT_CONNECTED says that the call has had no effect, and
// asks for it on a new connection. ZAP_ERR_ROUTE says the same, and asks the client to find the
// member of the cluster that can take it.
enum class Method : std::uint32_t {
  kHello = 0x7a640001,  // Hello -> Challenge
  kProve,               // Proof -> Proof
  kPing,                // nothing -> nothing
  kList,                // Target -> a page of Description, of the names after that one
  kStat,                // Target -> Description
  kOpen,                // OpenRequest -> a share whose message is the ticket, and then Description
  kCreate,              // Spec -> nothing
  kRemove,              // Target -> nothing
  kSync,                // Target -> Description
  kStatus,              // nothing -> JSON text
  kHold,                // HoldRequest -> ClaimReply
  kDraft,               // DraftRequest -> ClaimReply
  kRenew,               // Target -> nothing
  kCommit,              // CommitRequest -> Version
  kRelease,             // ReleaseRequest -> nothing
  kWatch,               // WaitRequest -> Version
  kPull,                // WaitRequest -> Version
  kPublish,             // shares of the control block and the buffer, PublishRequest -> nothing
  kNotify,              // Target -> nothing
  kWithdraw,            // Target -> nothing
  kKeep,                // a list of OpenRequest -> nothing
  kClose,               // a handle's number -> nothing
  kResize,              // ResizeRequest -> nothing
  kRename,              // NamingRequest -> nothing
  kCopy,                // NamingRequest -> nothing
  kGrant,               // RightsRequest -> nothing
  kRevoke,              // RightsRequest -> nothing
  kRemoveMatching,      // a pattern -> how many regions it removed
  kSyncAll,             // nothing -> how many regions it synced
  kStage,               // Spec -> Target
  kAdmit,               // AdmitRequest -> nothing
  kAnnounce,            // nothing -> nothing; it comes before a call that must not happen twice
  kRails,               // nothing -> the addresses of this listener's devices, as rails, or ""
  kFence,               // the nonce of a side rail's Hello -> nothing, once that rail has ended
  kReport,              // a list of RailReport -> nothing
  kLocate,              // LocateRequest -> Location
  kMembers,             // nothing -> JSON text
  kDrain,               // 1 to drain this member, or 0 to end that -> nothing
  kListCluster,         // as kList, for all that the cluster has recorded
  kTouch,               // Target -> nothing; it counts as a use of the region

  // The calls of one member of a cluster to another. daemon/cluster/messages.hpp has their types.
  kPlace,      // PlaceRequest -> nothing
  kPush,       // a share of the content unless that is short, PushRequest -> nothing
  kSettle,     // CopyRequest -> nothing, once the copy agrees with that revision
  kRemoveFor,  // CopyRequest -> nothing; the caller has checked its client's rights
};

// The calls from the daemon to a client. This one is on shm: a region that it has opened is in new
// memory.
constexpr std::uint32_t kMovedNotice = 0x7a648001;

// Asks a client to connect again by itself if this connection ends while it has regions open.
constexpr std::uint32_t kReturnNotice = 0x7a648002;

constexpr unsigned kReadWrite = unsigned{ZAP_ACCESS_READ} | unsigned{ZAP_ACCESS_WRITE};

// Every daemon has a region of this name, which stays its own in a cluster.
inline const std::string kDefaultRegion = "default";

constexpr std::uint64_t kAny = UINT64_MAX;  // generation, or offset

// The error for a hold or a draft that is over, or whose slot is gone. A new one may work.
Failure lapsed(const std::string& name);
Failure too_long(const std::string& name, std::uint64_t length, std::uint64_t size);

// Says why a client and a daemon with different versions of the protocol cannot work together.
std::string describe_mismatch(std::uint64_t of_client, std::uint64_t of_daemon);

struct Hello {
  std::uint64_t version = kProtocolVersion;
  std::string identity;  // a key's name. Without one, the transport says who the client is.
  std::string nonce;
  std::string client;                   // names the client's session; it is random
  std::uint64_t automatic_key = 0;      // 1 if it has no identity, and will try its automatic key
  std::vector<std::uint64_t> claims{};  // the tokens of the holds and drafts that it still has
  std::uint64_t serial = 0;             // counts the client's logins
  std::string lead{};           // of a side rail: the nonce of the Hello on the client's lead rail
  std::uint64_t is_member = 0;  // 1 if `identity` is a member, which has its cluster's key

  static auto fields(auto& self) {
    return std::tie(self.version, self.identity, self.nonce, self.client, self.automatic_key,
                    self.claims, self.serial, self.lead, self.is_member);
  }
};

struct Challenge {
  std::uint64_t version = kProtocolVersion;
  std::string nonce;
  std::uint64_t automatic_key = 0;  // 1 if it expects kProve, with that key or an empty proof
  std::uint64_t epoch = 0;          // as in Description
  std::string lead{};    // the nonce of that lead rail's Challenge, or "" if it has no such rail
  std::string member{};  // "CLUSTER/MEMBER", or "" for a single daemon
  std::uint64_t lease_ms = 0;  // of that member

  static auto fields(auto& self) {
    return std::tie(self.version, self.nonce, self.automatic_key, self.epoch, self.lead,
                    self.member, self.lease_ms);
  }
};

struct Proof {
  std::string code;

  static auto fields(auto& self) { return std::tie(self.code); }
};

// One of a client's rails, as the client sees it.
struct RailReport {
  std::string address;
  std::string cause;  // why it is not in use, or ""
  std::uint64_t is_lead = 0;
  std::uint64_t read_bytes = 0;
  std::uint64_t written_bytes = 0;

  bool operator==(const RailReport&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.address, self.cause, self.is_lead, self.read_bytes, self.written_bytes);
  }
};

struct Target {
  std::string name;
  std::uint64_t id = 0;     // or 0 for whichever region has the name
  std::uint64_t slot = 0;   // of a versioned region
  std::uint64_t token = 0;  // of a hold or a draft
  std::uint64_t shard = 0;

  static auto fields(auto& self) {
    return std::tie(self.name, self.id, self.slot, self.token, self.shard);
  }
};

struct OpenRequest {
  Target target;
  std::uint64_t access = 0;  // bits of zap_access_t
  std::uint64_t ticket = 0;
  std::uint64_t handle = 0;   // the client's number for it, until kClose; or 0
  std::uint64_t pointer = 0;  // 1 if the application is to get a pointer to the memory

  static auto fields(auto& self) {
    return std::tie(self.target, self.access, self.ticket, self.handle, self.pointer);
  }
};

// Identities and patterns of them.
struct Rights {
  std::vector<std::string> readers;
  std::vector<std::string> writers;

  [[nodiscard]] bool empty() const { return readers.empty() && writers.empty(); }
  static auto fields(auto& self) { return std::tie(self.readers, self.writers); }
};

// What a region is created with.
struct Spec {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t flags = 0;  // bits of enum zap_region_flag
  Rights rights;
  std::uint64_t expire_ms = 0;  // how long it may go unused, or 0 for ever
  std::uint64_t replicas = 0;   // in a cluster. For both of these, 0 means the same as 1.
  std::uint64_t shards = 0;

  static auto fields(auto& self) {
    return std::tie(self.name, self.size, self.flags, self.rights, self.expire_ms, self.replicas,
                    self.shards);
  }
};

// A point in a region's history. A branch is a random number for a stretch of that history within
// one run of the daemon. For a raw region it is the epoch, and the mark counts checkpoints. For a
// versioned one the mark is a generation.
struct Position {
  std::uint64_t branch = 0;
  std::uint64_t mark = 0;

  static auto fields(auto& self) { return std::tie(self.branch, self.mark); }
};

// One of the regions through which a collected value has come.
struct Hop {
  std::uint64_t daemon = 0;  // its epoch
  std::string region;
  std::string address{};  // by which the next daemon reaches it

  static auto fields(auto& self) { return std::tie(self.daemon, self.region, self.address); }
};

// What one client has of a region.
struct Use {
  std::string identity;
  std::string address;
  std::uint64_t handles = 0;
  std::uint64_t holds = 0;
  std::uint64_t drafts = 0;

  static auto fields(auto& self) {
    return std::tie(self.identity, self.address, self.handles, self.holds, self.drafts);
  }
};

// A description of a region. The members from `id` to `intact` are random numbers, by which a
// client tells what has happened to the region.
struct Description {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t flags = 0;
  std::uint64_t access = 0;           // what the caller may do
  std::uint64_t saved_ms = 0;         // when its last checkpoint began, in Unix time
  std::uint64_t id = 0;               // lasts as long as its content does
  std::uint64_t placement = 0;        // names the memory that it is in
  std::uint64_t epoch = 0;            // names this run of the daemon
  std::vector<std::uint64_t> intact;  // earlier epochs, from which no write was lost
  Version version{};
  std::string source{};
  std::string stale_cause{};
  std::vector<Position> lineage{};  // how much of each branch the content has, the newest first
  std::uint64_t series = 0;         // within one series, a generation never names two values
  std::vector<Hop> route{};         // this region, its source, that one's source, and so on
  std::uint64_t huge_bytes = 0;     // how much of its memory is in huge pages
  std::uint64_t own_expire_ms = 0;  // as in Spec
  std::uint64_t expire_ms = 0;      // that, or its space's if that is shorter
  std::uint64_t clock_ms = 0;       // the present time, by the clock of the version's time

  // Only kStat and kList fill these in.
  std::string owner{};
  Rights rights{};
  std::vector<Use> clients{};
  std::uint64_t read_bytes = 0;
  std::uint64_t written_bytes = 0;

  // Only a member of a cluster fills these in. In the reply to kOpen, `size` is that of the shard.
  std::vector<std::string> members{};  // that have it: the primary first, or the shards in order
  std::uint64_t replicas = 1;          // how many it should have
  std::uint64_t shards = 1;
  std::uint64_t whole_size = 0;
  std::uint64_t term = 0;  // of a primary, as in Version
  std::uint64_t lease_ms =
      0;  // for that long from the request, no other member will be the primary

  [[nodiscard]] double age_in_seconds() const { return version.age_in_seconds(clock_ms); }

  // Whether the content has all that was written up to that point.
  [[nodiscard]] bool includes(const Position& position) const;

  static auto fields(auto& self) {
    return std::tie(self.name, self.size, self.flags, self.access, self.saved_ms, self.id,
                    self.placement, self.epoch, self.intact, self.version, self.source,
                    self.stale_cause, self.lineage, self.series, self.route, self.huge_bytes,
                    self.own_expire_ms, self.expire_ms, self.clock_ms, self.owner, self.rights,
                    self.clients, self.read_bytes, self.written_bytes, self.members, self.replicas,
                    self.shards, self.whole_size, self.term, self.lease_ms);
  }
};

// The request of a call that may wait: for a turn to write, a new version or a pull.
struct WaitRequest {
  Target target;
  std::uint64_t generation = 0;  // that a draft must follow, or that a watcher has seen
  std::uint64_t limit_ms = 0;    // how long a writer may stall, or a watch or a pull may wait
  std::uint64_t stamp = 0;       // that generation's commit time or 0, as a mirror can renumber

  [[nodiscard]] bool is_at(const Version& version) const {
    return version.generation == generation && (stamp == 0 || stamp == version.time_ms);
  }
  static auto fields(auto& self) {
    return std::tie(self.target, self.generation, self.limit_ms, self.stamp);
  }
};

struct HoldRequest {
  Target target;
  std::uint64_t yields = 0;  // 1 if a writer that is short of memory may take the slot

  static auto fields(auto& self) { return std::tie(self.target, self.yields); }
};

// A draft starts as the current version. A *lazy* one gets the blocks that its writer leaves out
// only at the commit, so that writer must write whole blocks, and read none.
struct DraftRequest {
  WaitRequest turn;
  std::uint64_t lazy = 0;

  static auto fields(auto& self) { return std::tie(self.turn, self.lazy); }
};

// A *claim* is a hold or a draft. The daemon keeps its slot for the client that has its token.
struct ClaimReply {
  std::uint64_t slot = 0;
  std::uint64_t token = 0;
  Description description;
  std::uint64_t capacity = 0;  // of the slot, without its list of hashes

  static auto fields(auto& self) {
    return std::tie(self.slot, self.token, self.description, self.capacity);
  }
};

struct ReleaseRequest {
  Target target;
  std::uint64_t still_mapped =
      0;  // 1 if a child process may have the slot, which is then not reused

  static auto fields(auto& self) { return std::tie(self.target, self.still_mapped); }
};

struct CommitRequest {
  Target target;
  std::uint64_t length = 0;
  BlockSet written{};

  static auto fields(auto& self) { return std::tie(self.target, self.length, self.written); }
};

struct PublishRequest {
  std::string name;
  std::uint64_t every_ms = 0;  // or 0 for never
  std::uint64_t offset_ms = kAny;
  std::uint64_t clock_ms = 0;  // the present time, by the producer's clock

  static auto fields(auto& self) {
    return std::tie(self.name, self.every_ms, self.offset_ms, self.clock_ms);
  }
};

struct ResizeRequest {
  Target target;
  std::uint64_t size = 0;

  static auto fields(auto& self) { return std::tie(self.target, self.size); }
};

struct NamingRequest {
  Target target;
  std::string new_name;

  static auto fields(auto& self) { return std::tie(self.target, self.new_name); }
};

struct RightsRequest {
  Target target;
  Rights rights;

  static auto fields(auto& self) { return std::tie(self.target, self.rights); }
};

// A *staged* region can be reached only by its id, and ends with its maker's connection. Admitting
// it makes it an ordinary region, whose version gets that generation and time.
struct AdmitRequest {
  Target target;
  Version version{};

  static auto fields(auto& self) { return std::tie(self.target, self.version); }
};

// Throws Failure unless `name` is 1 to 255 bytes of UTF-8 without control characters. `what` is
// such as "a region's name".
void check_name(std::string_view name, std::string_view what);

// Whether it is UTF-8 with no control character but tabs and line breaks.
bool is_plain_text(std::string_view text);

// Each * in `pattern` stands for any text.
bool matches_name(std::string_view pattern, const std::string& name);

}  // namespace libzap::region
