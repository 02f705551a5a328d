#include "daemon/collect/courier.hpp"

#include <thread>

#include "support/signals.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;

std::atomic<std::size_t> threads_at_work;

struct AtWork : Immovable {
  AtWork() { ++threads_at_work; }
  ~AtWork() { --threads_at_work; }
};

Outcome trouble_in(const std::function<void()>& work) {
  return outcome_of([&] {
    try {
      work();
    } catch (const Error& error) {
      throw Failure(error.status(), "{}", error.what());
    }
  });
}

// The others would fail every region of the round, each after its own timeout.
bool is_of_one_region(const Failure& failure) {
  return failure.status() >= ZAP_ERR_LOCAL_LEN && failure.status() <= ZAP_ERR_REMOTE_OPERATION;
}

// Copies of an exception share their text, by a count that the thread sanitizer cannot see.
Outcome unshared(const Outcome& outcome) {
  return outcome ? Failure(outcome->status(), "{}", outcome->what()) : Outcome();
}

region::Version own_form(const RegionVersion& version) {
  return {version.generation, version.length, version.checksum, version.time_ms, version.flags};
}

}  // namespace

bool couriers_end_soon() {
  for (auto left = 500ms; threads_at_work > 0 && left > 0ms; left -= 5ms) {
    std::this_thread::sleep_for(5ms);
  }
  return threads_at_work == 0;
}

Courier::Courier(cli::MainLoop& loop, Collection terms, std::uint64_t epoch, Recipient recipient)
    : terms_(std::move(terms)), epoch_(epoch), recipient_(std::move(recipient)), loop_(&loop) {}

std::shared_ptr<Courier> Courier::hire(cli::MainLoop& loop, const Collection& terms,
                                       std::uint64_t epoch, Recipient recipient) {
  auto courier = std::make_shared<Courier>(loop, terms, epoch, std::move(recipient));
  const BlockedSignals blocked;
  std::thread([own = courier, at_work = std::make_unique<AtWork>()]() mutable {
    std::exchange(own, nullptr)->work();
  }).detach();
  return courier;
}

void Courier::start_round(std::uint64_t longest) {
  const std::lock_guard lock(mutex_);
  round_ = longest;
  group_.wake();
}

void Courier::acknowledge(bool kept) {
  const std::lock_guard lock(mutex_);
  kept_ = kept;
  group_.wake();
}

void Courier::dismiss() {
  const std::lock_guard lock(mutex_);
  loop_ = nullptr;
  group_.wake();
}

// It keeps the connection served meanwhile. It gives nothing once it is dismissed.
template <typename T>
std::optional<T> Courier::await(std::optional<T>& spec) {
  struct Wait {
    Courier& courier;
    std::optional<T>& spec;
  } wait{*this, spec};
  const auto has_come = [](void* context) {
    const Wait& awaited = *static_cast<Wait*>(context);
    const std::lock_guard lock(awaited.courier.mutex_);
    return awaited.spec || awaited.courier.loop_ == nullptr;
  };
  zap_group_wait(group_.get(), has_come, &wait, -1);
  const std::lock_guard lock(mutex_);
  return loop_ == nullptr ? std::nullopt : std::exchange(spec, std::nullopt);
}

void Courier::post(std::function<void(const Recipient&)> delivery) {
  const std::lock_guard lock(mutex_);
  if (loop_ == nullptr) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "it is no longer collected");
  }
  loop_->post([self = shared_from_this(), delivery = std::move(delivery)] {
    if (self->loop_ != nullptr) {  // only this thread changes that
      delivery(self->recipient_);
    }
  });
}

void Courier::work() {
  pthread_setname_np(pthread_self(), "zapd-collect");
  while (const auto longest = await(round_)) {
    const auto failure = std::make_shared<Outcome>(trouble_in([&] { make_round(*longest); }));
    if (*failure) {
      sources_.clear();
      client_.reset();
    }
    outcome_of(
        [&] { post([failure](const Recipient& to) { to.on_round_end(unshared(*failure)); }); });
  }
  sources_.clear();
  client_.reset();
}

void Courier::make_round(std::uint64_t longest) {
  if (!client_) {
    const auto timeout = std::clamp<std::chrono::milliseconds>(5 * terms_.every, 2s, 10s);
    client_.emplace(terms_.whole_from,
                    RegionClientOptions{group_, terms_.identity, terms_.key_file, timeout});
    next_listing_ = {};
  }
  find_sources();
  for (auto& [name, source] : sources_) {
    visit(name, source, longest);
  }
}

void Courier::find_sources() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_listing_ || !client_) {
    return;
  }
  next_listing_ = now + std::clamp<std::chrono::milliseconds>(5 * terms_.every, 1s, 1min);
  if (!terms_.is_pattern()) {
    sources_[terms_.region].info.reset();
    return;
  }
  std::map<std::string, Source> listed;
  for (const RegionInfo& info : client_->list()) {
    if ((info.flags & ZAP_REGION_VERSIONED) != 0 && matches_name(terms_.region, info.name)) {
      Source& source = listed[info.name] = std::move(sources_[info.name]);
      source.info = info;
    }
  }
  sources_ = std::move(listed);
}

// Gives the parcel its route, and throws Failure if that leads back here. A pattern would make new
// names for ever, so for it any region that this daemon has passed on closes a cycle.
void Courier::trace(Parcel& parcel, const RegionInfo& info) const {
  constexpr std::size_t kLongestRoute = 64;
  const std::string name_here = terms_.name_here(parcel.name);
  std::string chain = fmt::format("'{}' here", name_here);
  parcel.route.clear();
  for (const RegionHop& hop :
       std::span(info.route).first(std::min(info.route.size(), kLongestRoute))) {
    const bool is_source = parcel.route.empty();
    parcel.route.push_back({hop.daemon, hop.region, is_source ? terms_.from.front() : hop.address});
    chain += fmt::format(" from '{}' at {}", hop.region, parcel.route.back().address);
    if (hop.daemon == epoch_ && (hop.region == name_here || (terms_.is_pattern() && !is_source))) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION,
                    "the collectors form a cycle, which would take {}, and that is this daemon",
                    chain);
    }
  }
}

void Courier::read(Parcel& parcel, Source& source, std::uint64_t longest) {
  if (source.info) {
    trace(parcel, *source.info);
  }
  if (!source.handle && client_) {
    source.handle = client_->open(parcel.name, Access::kRead);
    source.info.reset();
  }
  if (!source.handle || !client_ || (source.handle->flags() & ZAP_REGION_VERSIONED) == 0) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not versioned at its source", parcel.name);
  }
  // From this on, the handle fails if the source numbers its versions anew.
  parcel.version = own_form(source.handle->peek());
  if (!source.info) {
    trace(parcel, source.info.emplace(client_->stat(parcel.name)));
  }
  parcel.series = source.info->series;
  if (parcel.version.length > longest) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "its {} would pass the memory limit",
                  format_size(parcel.version.length));
  }
  if (!source.delivered || !source.delivered->is_same_as(parcel.version)) {
    std::vector<std::byte> value(parcel.version.length);
    parcel.version = own_form(source.handle->load(value));
    parcel.value = std::move(value);
  }
  parcel.size = std::max(source.handle->size(), parcel.version.length);
}

void Courier::visit(const std::string& name, Source& source, std::uint64_t longest) {
  const auto parcel = std::make_shared<Parcel>(Parcel{name});
  const auto try_it = [&] { return trouble_in([&] { read(*parcel, source, longest); }); };
  const bool was_open = source.handle.has_value();
  Outcome failure = try_it();
  if (failure && was_open &&
      (failure->status() == ZAP_ERR_REMOTE_MAP || failure->status() == ZAP_ERR_FLUSH)) {
    source = {};  // the other daemon has been restarted, or the region made anew
    failure = try_it();
  }
  if (failure && !is_of_one_region(*failure)) {
    throw Failure(*failure);
  }
  if (failure) {
    source.handle.reset();
    source.delivered.reset();
  }
  parcel->failure = std::move(failure);
  const bool has_value = parcel->value.has_value();
  const region::Version version = parcel->version;
  post([parcel](const Recipient& to) {
    parcel->failure = unshared(parcel->failure);
    to.on_parcel(parcel);
  });
  if (has_value) {
    source.delivered = await(kept_).value_or(false) ? std::optional(version) : std::nullopt;
  }
}

}  // namespace libzap::daemon
