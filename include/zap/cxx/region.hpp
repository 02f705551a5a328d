// The client of zapd's named regions. Include <zap/zap.hpp>.
#pragma once

#include <zap/region.h>

#include <cstdlib>
#include <vector>
#include <zap/cxx/future.hpp>

namespace libzap::inline v1 {

struct RegionClientOptions {
  GroupRef group{};
  std::string identity{};  // the name of a key; zap-security(7) has the default
  std::string key_file{};
  std::chrono::milliseconds timeout{};  // the longest wait without progress
};

struct RegionOptions {
  bool persist = false;
  std::vector<std::string> readers{};
  std::vector<std::string> writers{};
  bool versioned = false;
  std::chrono::milliseconds expire{};  // how long it may go unused; zero for ever
  std::uint64_t replicas = 1;          // these two are for a cluster: zap-cluster(7)
  std::uint64_t shards = 1;
};

using RegionVersion = zap_region_version;

struct PublishOptions {
  std::optional<std::chrono::milliseconds> every = std::chrono::seconds(1);  // empty: on demand
  std::optional<std::chrono::milliseconds> offset{};  // empty: derived from the region's name
};

struct RegionHop {
  std::uint64_t daemon = 0;
  std::string region;
  std::string address;
};

// What one client has of a region.
struct RegionUse {
  std::string identity;
  std::string address;
  std::uint64_t handles = 0;
  std::uint64_t holds = 0;
  std::uint64_t drafts = 0;
};

// One of the paths to a daemon: zap-rails(7)
struct RailInfo {
  std::string address;
  std::string cause;  // why the rail is not in use, or ""
  bool is_lead = false;
  zap_traffic traffic{};  // its part of the transfers that were striped
};

struct RegionInfo {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t flags = 0;  // bits of enum zap_region_flag
  std::optional<std::chrono::system_clock::time_point> checkpoint;
  Access access = Access::kNone;  // what this client may do
  RegionVersion version{};
  std::string source{};  // where the region is collected from
  std::string stale_cause{};
  std::uint64_t series = 0;
  std::vector<RegionHop> route{};
  std::uint64_t huge_bytes = 0;
  std::chrono::milliseconds expire{};
  std::uint64_t clock_ms = 0;  // the present time, by the clock of the version's time_ms
  std::string owner{};
  std::vector<std::string> readers{};
  std::vector<std::string> writers{};
  std::vector<RegionUse> clients{};
  zap_traffic traffic{};
  std::vector<std::string> members{};  // of a cluster that have it, the primary first
  std::uint64_t replicas = 1;
  std::uint64_t shards = 1;
};

using Range = zap_range;
using Strided = zap_strided;

// Buffers that Region::refresh() keeps up to date: zap_region_refresh(3). Nothing else may write to
// them, unless their content is kChanging.
class RegionCopy {
 public:
  enum class Content : std::uint8_t {
    kBlank = 0,
    kFilled = ZAP_COPY_FILLED,
    kChanging = ZAP_COPY_FILLED | ZAP_COPY_CHECKED
  };

  // A copy of the whole value.
  explicit RegionCopy(std::span<std::byte> buffer, Content content = Content::kBlank) {
    zap_copy_t copy = nullptr;
    detail::check(
        zap_copy_new(&copy, buffer.data(), buffer.size(), static_cast<unsigned>(content)));
    handle_.reset(copy);
  }

  explicit RegionCopy(std::span<const Range> ranges, Content content = Content::kBlank) {
    zap_copy_t copy = nullptr;
    detail::check(
        zap_copy_new_ranges(&copy, ranges.data(), ranges.size(), static_cast<unsigned>(content)));
    handle_.reset(copy);
  }

  void move_to(std::span<std::byte> buffer) const {
    detail::check(zap_copy_move(get(), buffer.data(), buffer.size()));
  }

  // The result is valid until the next refresh.
  [[nodiscard]] std::span<const Range> changes() const {
    std::size_t count = 0;
    const Range* first = zap_copy_changes(get(), &count);
    return {first, count};
  }
  [[nodiscard]] std::uint64_t moved_bytes() const { return zap_copy_moved_bytes(get()); }

  [[nodiscard]] zap_copy_t get() const noexcept { return handle_.get(); }

 private:
  detail::Handle<zap_copy_t, zap_copy_free> handle_;
};

// An open region. zap_region_read(3) says what each call promises.
class Region {
 public:
  [[nodiscard]] std::uint64_t size() const { return zap_region_size(get()); }
  [[nodiscard]] std::uint64_t flags() const { return zap_region_flags(get()); }

  void read(std::uint64_t offset, std::span<std::byte> into) const {
    detail::check(zap_region_read(get(), offset, into.data(), into.size()));
  }
  void write(std::uint64_t offset, std::span<const std::byte> from) const {
    detail::check(zap_region_write(get(), offset, from.data(), from.size()));
  }

  // The asynchronous forms. The span must lie in `map`.
  [[nodiscard]] Future<void> read(std::uint64_t offset, const Map& map,
                                  std::span<std::byte> into) const {
    return start(zap_region_read_async, offset, map.get(), into.data(), into.size());
  }
  [[nodiscard]] Future<void> write(std::uint64_t offset, const Map& map,
                                   std::span<const std::byte> from) const {
    return start(zap_region_write_async, offset, map.get(), from.data(), from.size());
  }

  // Batches: zap_region_readv(3). In the asynchronous forms, each buffer must lie in `map`.
  void read(std::span<const Range> ranges) const {
    detail::check(zap_region_readv(get(), ranges.data(), ranges.size()));
  }
  void write(std::span<const Range> ranges) const {
    detail::check(zap_region_writev(get(), ranges.data(), ranges.size()));
  }
  void read(const Strided& ranges) const { detail::check(zap_region_read_strided(get(), &ranges)); }
  void write(const Strided& ranges) const {
    detail::check(zap_region_write_strided(get(), &ranges));
  }

  [[nodiscard]] Future<void> read(const Map& map, std::span<const Range> ranges) const {
    return start(zap_region_readv_async, map.get(), ranges.data(), ranges.size());
  }
  [[nodiscard]] Future<void> write(const Map& map, std::span<const Range> ranges) const {
    return start(zap_region_writev_async, map.get(), ranges.data(), ranges.size());
  }
  [[nodiscard]] Future<void> read(const Map& map, const Strided& ranges) const {
    return start(zap_region_read_strided_async, map.get(), &ranges);
  }
  [[nodiscard]] Future<void> write(const Map& map, const Strided& ranges) const {
    return start(zap_region_write_strided_async, map.get(), &ranges);
  }

  // Both atomic operations return the word's previous value.
  // NOLINTBEGIN(readability-make-member-function-const): they change the region
  std::uint64_t fetch_add(std::uint64_t offset, std::uint64_t addend) {
    std::uint64_t previous = 0;
    detail::check(zap_region_fetch_add(get(), offset, addend, &previous));
    return previous;
  }
  std::uint64_t compare_swap(std::uint64_t offset, std::uint64_t expected, std::uint64_t desired) {
    std::uint64_t previous = 0;
    detail::check(zap_region_compare_swap(get(), offset, expected, desired, &previous));
    return previous;
  }
  // NOLINTEND(readability-make-member-function-const)

  void sync() const { detail::check(zap_region_sync(get())); }

  // Maps the region's own memory into this process, over shm only.
  [[nodiscard]] std::span<std::byte> map() const {
    void* start = nullptr;
    detail::check(zap_region_map(get(), &start));
    return {static_cast<std::byte*>(start), static_cast<std::size_t>(size())};
  }

  // The calls on a versioned region: zap_region_load(3).
  [[nodiscard]] RegionVersion peek() const { return version_from(zap_region_peek); }
  RegionVersion pull() { return version_from(zap_region_pull); }

  // Loads one whole version into `value`, which is resized to the version's length.
  RegionVersion load(std::vector<std::byte>& value) const {
    RegionVersion found{};
    while (true) {
      const zap_err_t status = zap_region_load(get(), value.data(), value.size(), &found);
      detail::check(status == ZAP_ERR_LOCAL_LEN && found.length > value.size() ? ZAP_ERR_OK
                                                                               : status);
      value.resize(found.length);
      if (status == ZAP_ERR_OK) {
        return found;
      }
    }
  }

  // Brings `copy` up to the current version: zap_region_refresh(3).
  RegionVersion refresh(RegionCopy& copy) const {  // NOLINT(modernize-use-nodiscard): as for load()
    return version_from(zap_region_refresh, copy.get());
  }

  RegionVersion store(std::span<const std::byte> value,
                      std::uint64_t if_generation = ZAP_ANY_GENERATION) {
    return version_from(zap_region_store, value.data(), value.size(), if_generation);
  }

  RegionVersion store_pieces(std::span<const iovec> pieces,
                             std::uint64_t if_generation = ZAP_ANY_GENERATION) {
    return version_from(zap_region_storev, pieces.data(), pieces.size(), if_generation);
  }

  // Waits until the generation differs from `seen`. Throws Error (ZAP_ERR_TIMEOUT) after `time`.
  [[nodiscard]] RegionVersion watch(
      std::uint64_t seen, std::chrono::milliseconds time = std::chrono::milliseconds::max()) const {
    return version_from(zap_region_watch, seen, detail::to_ms(time));
  }

  // Reading or writing a version in pieces: zap_region_hold(3).
  [[nodiscard]] std::pair<Region, RegionVersion> hold() const {
    zap_region_t held = nullptr;
    RegionVersion version{};
    detail::check(zap_region_hold(&held, get(), &version));
    return {Region(held, group_), version};
  }
  void release() const { detail::check(zap_region_release(get())); }

  [[nodiscard]] Region draft(std::uint64_t if_generation = ZAP_ANY_GENERATION) const {
    zap_region_t started = nullptr;
    detail::check(zap_region_draft(&started, get(), if_generation));
    return {started, group_};
  }
  RegionVersion commit(std::uint64_t length) { return version_from(zap_region_commit, length); }

  // Returns the parts of `bytes` that may differ from what a hold or a draft has at `offset`.
  [[nodiscard]] std::vector<Range> diff(std::uint64_t offset,
                                        std::span<const std::byte> bytes) const {
    constexpr std::size_t kLeastSpacing = 65536;  // so the callback needs no memory
    std::vector<Range> ranges;
    ranges.reserve(bytes.size() / kLeastSpacing + 2);
    const auto add = [](const Range* range, void* list) {
      static_cast<std::vector<Range>*>(list)->push_back(*range);
    };
    detail::check(zap_region_diff(get(), offset, bytes.data(), bytes.size(), add, &ranges));
    return ranges;
  }

  [[nodiscard]] zap_region_t get() const noexcept { return handle_.get(); }

 private:
  friend class RegionClient;
  Region(zap_region_t adopted, zap_group_t group) : group_(group), handle_(adopted) {}

  template <typename Call, typename... Args>
  [[nodiscard]] RegionVersion version_from(Call call, Args... args) const {
    RegionVersion version{};
    detail::check(call(get(), args..., &version));
    return version;
  }

  template <typename Call, typename... Args>
  [[nodiscard]] Future<void> start(Call call, Args... args) const {
    const auto done = [](zap_err_t status, void* context) {
      const auto state = std::move(static_cast<detail::Pending<void>*>(context)->self);
      state->settle([&] { detail::check(status); });
    };
    auto state = detail::make_pooled<detail::Pending<void>>(group_);
    state->self = state;
    const zap_err_t status = call(get(), args..., done, state.get());
    if (status != ZAP_ERR_OK) {
      state->self.reset();
      detail::check(status);
    }
    return Future<void>(std::move(state));
  }

  zap_group_t group_;
  detail::Handle<zap_region_t, zap_region_close> handle_;
};

// A buffer that a daemon collects: zap_publish(3). After the destructor, nothing reads the buffer.
class Publication {
 public:
  explicit Publication(zap_publication_t adopted) : handle_(adopted) {}

  void begin() const { zap_publication_begin(get()); }
  void commit(std::size_t length) const { detail::check(zap_publication_commit(get(), length)); }
  void notify() const { detail::check(zap_publication_notify(get())); }

  [[nodiscard]] zap_publication_t get() const noexcept { return handle_.get(); }

 private:
  detail::Handle<zap_publication_t, zap_publication_free> handle_;
};

// A client of a daemon. It uses the first address that answers. Once the client is destroyed, calls
// on its regions fail.
class RegionClient {
 public:
  explicit RegionClient(const std::vector<std::string>& addresses,
                        const RegionClientOptions& options = {})
      : group_(options.group.get()) {
    const auto or_null = [](const std::string& text) {
      return text.empty() ? nullptr : text.c_str();
    };
    zap_client_options all{};
    all.size = sizeof all;
    all.group = group_;
    all.identity = or_null(options.identity);
    all.key_file = or_null(options.key_file);
    all.timeout_ms = static_cast<std::uint64_t>(options.timeout.count());
    zap_client_t client = nullptr;
    detail::check(zap_client_connect(&client, pointers(addresses).data(), addresses.size(), &all));
    handle_.reset(client);
  }

  // This overload keeps two addresses in braces from being taken for a pair of iterators.
  RegionClient(std::initializer_list<std::string> addresses,
               const RegionClientOptions& options = {})
      : RegionClient(std::vector<std::string>(addresses), options) {}
  explicit RegionClient(const std::string& address, const RegionClientOptions& options = {})
      : RegionClient(std::vector<std::string>{address}, options) {}

  explicit RegionClient(zap_client_t adopted, GroupRef group = {})
      : group_(group.get()), handle_(adopted) {}

  [[nodiscard]] Region open(const std::string& name, Access access = Access::kReadWrite) const {
    zap_region_t region = nullptr;
    detail::check(zap_region_open(&region, get(), whole(name), static_cast<zap_access_t>(access)));
    return {region, group_};
  }

  void create(const std::string& name, std::uint64_t size,
              const RegionOptions& options = {}) const {
    const auto readers = pointers(options.readers);
    const auto writers = pointers(options.writers);
    const unsigned flags = (options.persist ? unsigned{ZAP_REGION_PERSIST} : 0U) |
                           (options.versioned ? unsigned{ZAP_REGION_VERSIONED} : 0U);
    const zap_region_options all{sizeof all,
                                 flags,
                                 readers.data(),
                                 writers.data(),
                                 static_cast<std::uint64_t>(options.expire.count()),
                                 options.replicas,
                                 options.shards};
    detail::check(zap_region_create(get(), whole(name), size, &all));
  }

  void remove(const std::string& name) const {
    detail::check(zap_region_remove(get(), whole(name)));
  }

  // Changing a region: zap_region_resize(3).
  void resize(const std::string& name, std::uint64_t size) const {
    detail::check(zap_region_resize(get(), whole(name), size));
  }
  void rename(const std::string& name, const std::string& new_name) const {
    detail::check(zap_region_rename(get(), whole(name), whole(new_name)));
  }
  void copy(const std::string& name, const std::string& new_name) const {
    detail::check(zap_region_copy(get(), whole(name), whole(new_name)));
  }
  void grant(const std::string& name, const std::vector<std::string>& readers,
             const std::vector<std::string>& writers = {}) const {
    detail::check(
        zap_region_grant(get(), whole(name), pointers(readers).data(), pointers(writers).data()));
  }
  void revoke(const std::string& name, const std::string& identity) const {
    detail::check(zap_region_revoke(get(), whole(name), pointers({identity}).data()));
  }

  // NOLINTBEGIN(modernize-use-nodiscard): the results only say what was done
  // These two return how many regions they acted on.
  std::uint64_t remove_matching(const std::string& pattern) const {
    std::uint64_t count = 0;
    detail::check(zap_region_remove_matching(get(), whole(pattern), &count));
    return count;
  }
  std::uint64_t sync_all() const {
    std::uint64_t count = 0;
    detail::check(zap_region_sync_all(get(), &count));
    return count;
  }

  // A region as a file of this host: zap_region_backup(3).
  void backup(const std::string& name, const std::string& path) const {
    detail::check(zap_region_backup(get(), whole(name), whole(path)));
  }
  RegionInfo restore(const std::string& path, const std::optional<std::string>& name = {}) const {
    Listing listing;
    detail::check(zap_region_restore(get(), whole(path), name ? whole(*name) : nullptr,
                                     Listing::add, &listing));
    return listing.take().front();
  }
  // NOLINTEND(modernize-use-nodiscard)

  [[nodiscard]] RegionInfo stat(const std::string& name) const {
    Listing listing;
    detail::check(zap_region_stat(get(), whole(name), Listing::add, &listing));
    return listing.take().front();
  }

  // Returns the regions that this client may read, sorted by name.
  [[nodiscard]] std::vector<RegionInfo> list() const {
    Listing listing;
    detail::check(zap_region_list(get(), Listing::add, &listing));
    return listing.take();
  }

  [[nodiscard]] Publication publish(const std::string& name, std::span<const std::byte> buffer,
                                    const PublishOptions& options = {}) const {
    const auto in_ms = [](const std::optional<std::chrono::milliseconds>& time) {
      return static_cast<std::uint64_t>(time ? time->count() : 0);
    };
    const unsigned flags = (options.every ? 0U : unsigned{ZAP_PUBLISH_UNTIMED}) |
                           (options.offset ? unsigned{ZAP_PUBLISH_AT_OFFSET} : 0U);
    const zap_publish_options all{sizeof all, flags, in_ms(options.every), in_ms(options.offset)};
    zap_publication_t publication = nullptr;
    detail::check(
        zap_publish(&publication, get(), whole(name), buffer.data(), buffer.size(), &all));
    return Publication(publication);
  }

  // Returns the daemon's status as a JSON object.
  [[nodiscard]] std::string status() const {
    char* json = nullptr;
    detail::check(zap_client_status(get(), &json));
    return detail::Handle<char*, std::free>(json).get();
  }

  // The members of a cluster, as a JSON array: zap_client_members(3).
  [[nodiscard]] std::string members() const {
    char* json = nullptr;
    detail::check(zap_client_members(get(), &json));
    return detail::Handle<char*, std::free>(json).get();
  }
  void drain(const std::string& member) const {
    detail::check(zap_client_drain(get(), whole(member), true));
  }
  void undrain(const std::string& member) const {
    detail::check(zap_client_drain(get(), whole(member), false));
  }

  [[nodiscard]] std::vector<RailInfo> rails() const {
    std::optional<std::vector<RailInfo>> all(std::in_place);
    const auto add = [](const zap_rail* rail, void* context) noexcept {
      auto& list = *static_cast<decltype(all)*>(context);
      try {
        list.value().push_back({rail->address, rail->cause, rail->is_lead, rail->traffic});
      } catch (const std::exception&) {
        list.reset();
      }
    };
    detail::check(zap_client_rails(get(), add, &all));
    return all ? std::move(*all) : throw std::bad_alloc();
  }

  [[nodiscard]] std::string address() const { return zap_client_address(get()); }
  [[nodiscard]] zap_client_t get() const noexcept { return handle_.get(); }

 private:
  struct Listing {
    static void add(const zap_region_info* info, void* context) noexcept {
      Listing& listing = *static_cast<Listing*>(context);
      try {
        RegionInfo& added = listing.all.emplace_back(RegionInfo{info->name,
                                                                info->size,
                                                                info->flags,
                                                                {},
                                                                static_cast<Access>(info->access),
                                                                info->version,
                                                                info->source,
                                                                info->stale_cause,
                                                                info->series});
        added.huge_bytes = info->huge_bytes;
        added.expire = std::chrono::milliseconds(info->expire_ms);
        added.clock_ms = info->clock_ms;
        added.owner = info->owner;
        added.readers = texts(info->readers);
        added.writers = texts(info->writers);
        added.traffic = info->traffic;
        added.members = texts(info->members);
        added.replicas = info->replicas;
        added.shards = info->shards;
        for (const zap_region_client& use : std::span(info->clients, info->client_count)) {
          added.clients.push_back({use.identity, use.address, use.handles, use.holds, use.drafts});
        }
        for (const zap_region_hop& hop : std::span(info->route, info->route_length)) {
          added.route.push_back({hop.daemon, hop.region, hop.address});
        }
        if (info->checkpoint_ms != 0) {
          added.checkpoint.emplace(std::chrono::milliseconds(info->checkpoint_ms));
        }
      } catch (const std::bad_alloc&) {
        listing.whole = false;
      }
    }
    static std::vector<std::string> texts(const char* const* list) {
      std::vector<std::string> all;
      for (; *list != nullptr; ++list) {
        all.emplace_back(*list);
      }
      return all;
    }
    std::vector<RegionInfo> take() { return whole ? std::move(all) : throw std::bad_alloc(); }

    std::vector<RegionInfo> all;
    bool whole = true;
  };

  // Refuses a name with a NUL, which the C interface would cut short into another name.
  static const char* whole(const std::string& text) {
    return text.find('\0') == std::string::npos
               ? text.c_str()
               : throw Error(ZAP_ERR_PARAMETER, "a name cannot hold a NUL");
  }

  static std::vector<const char*> pointers(const std::vector<std::string>& texts) {
    std::vector<const char*> list(texts.size() + 1);
    std::ranges::transform(texts, list.begin(), whole);
    return list;
  }

  zap_group_t group_;
  detail::Handle<zap_client_t, zap_client_free> handle_;
};

}  // namespace libzap::inline v1
