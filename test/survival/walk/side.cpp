#include "test/survival/walk/side.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "support/bytes.hpp"

namespace libzap::test {

// A message starts with this, and goes on with the pattern of its serial number.
struct Side::Note {
  // NOLINTNEXTLINE(performance-enum-size): a narrower one would leave padding in the message
  enum class Kind : std::uint32_t { kPlain, kReadable, kWritable, kWritten };

  Kind kind = Kind::kPlain;
  std::uint32_t area = 0;
  std::uint32_t serial = 0;
};

namespace {

void let_go(zap_ep_t ep) { call(zap_free, ep); }

}  // namespace

Side::Side(zap_ep_t ep) : ep_(ep) { zap_set_ucontext(ep, this); }

Side::Reference Side::borrow() {
  const std::lock_guard lock(mutex_);
  if (owned_ || live_) {
    zap_get_ep(ep_, "", "", 0);
  }
  return {owned_ || live_ ? ep_ : nullptr, let_go};
}

bool Side::is_live() {
  const std::lock_guard lock(mutex_);
  return live_;
}

bool Side::is_behind() {
  const std::lock_guard lock(mutex_);
  return live_ && (!connected_ || operations_.size() > 4);
}

void Side::connect(zap_addr_t address) {
  const std::lock_guard lock(mutex_);
  live_ = worked(call(zap_connect_addr, ep_, address, nullptr, 0));
}

void Side::accept() {
  std::unique_lock lock(mutex_);
  live_ = worked(call(zap_accept, ep_, on_event, nullptr, 0));
  if (!live_) {
    lock.unlock();
    reject();
  }
}

void Side::reject() {
  const std::lock_guard lock(mutex_);
  owned_ = false;
  worked(call(zap_reject, ep_, nullptr, 0));
}

void Side::close(bool abort) {
  if (const Reference ep = borrow()) {
    abort ? call(zap_abort, ep_) : void(worked(call(zap_close, ep_)));
  }
}

void Side::free() {
  std::unique_lock lock(mutex_);
  if (std::exchange(owned_, false)) {
    lock.unlock();
    let_go(ep_);
  }
}

// In the child, all that it has inherited is inert.
void Side::fork_and_let_go() {
  const Reference ep = borrow();
  const AreaPtr area = Area::make(1, ZAP_ACCESS_READ, 0, true, false);
  if (!ep || !area) {
    return;
  }
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool refused = zap_send(ep_, area->bytes, 1) == ZAP_ERR_ENDPOINT;
    zap_close(ep_);
    zap_free(ep_);
    _exit(refused && zap_unmap(area->map) == ZAP_ERR_OK ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  require(status == 0, "a child can let go of what it has inherited");
}

// These three need the lock.
bool Side::submit(Operation operation, const std::function<zap_err_t(void*)>& start) {
  const bool accepted = live_ && worked(start(pointer_to(completed_ + operations_.size() + 1)));
  if (accepted) {
    operations_.push_back(std::move(operation));
  }
  return accepted;
}

void Side::send_note(const Note& note, std::size_t size) {
  std::string message(sizeof note + size, 0);
  const Note numbered{note.kind, note.area, sent_};
  std::memcpy(message.data(), &numbered, sizeof numbered);
  fill_pattern(message.data() + sizeof note, size, sent_);
  const auto start = [&](void* context) {
    return call(zap_send2, ep_, message.data(), message.size(), context);
  };
  sent_ += submit({ZAP_EVENT_SEND_COMPLETE, nullptr}, start) ? 1 : 0;
}

void Side::write(const Offer& offer) {
  const AreaPtr source =
      Area::make(zap_map_len(offer.map.get()), ZAP_ACCESS_NONE, offer.number, true, false);
  const bool keeps = draw(16) != 0;
  const auto start = [&](void* context) {
    return call(zap_write, ep_, source->map, source->bytes, offer.map.get(),
                zap_map_addr(offer.map.get()), source->size, context);
  };
  if (source && submit({ZAP_EVENT_WRITE_COMPLETE, keeps ? source : nullptr}, start) && keeps) {
    require(offer.writable, "5: a map without the right cannot be written");
    send_note({Note::Kind::kWritten, offer.number}, 0);
  }
}

void Side::send(std::size_t size) {
  const std::lock_guard lock(mutex_);
  send_note({}, size);
}

void Side::share(const AreaPtr& area, bool writable) {
  const std::lock_guard lock(mutex_);
  const Note note{writable ? Note::Kind::kWritable : Note::Kind::kReadable, area->number, sent_};
  const auto* message = reinterpret_cast<const char*>(&note);
  sent_ += live_ && worked(call(zap_share, ep_, area->map, message, sizeof note)) ? 1 : 0;
}

void Side::transfer() {
  const std::lock_guard lock(mutex_);
  if (offers_.empty()) {
    return;
  }
  const Offer offer = offers_.back();
  if (offer.writable || draw(3) == 0) {  // each is written only once
    offers_.pop_back();
  }
  if (offer.writable || draw(20) == 0) {
    write(offer);
    return;
  }
  const AreaPtr target =
      Area::make(zap_map_len(offer.map.get()), ZAP_ACCESS_NONE, offer.number, false, false);
  if (target) {
    submit({ZAP_EVENT_READ_COMPLETE, draw(16) != 0 ? target : nullptr}, [&](void* context) {
      return call(zap_read, ep_, offer.map.get(), zap_map_addr(offer.map.get()), target->map,
                  target->bytes, target->size, context);
    });
  }
}

void Side::on_event(zap_ep_t ep, zap_event_t event) {
  const Shelter shelter;
  Side& side = *static_cast<Side*>(zap_get_ucontext(ep));
  require(!in_call, "1: no call runs a callback");
  require(!side.in_callback_.exchange(true, std::memory_order_relaxed),
          "1: an endpoint's callbacks never overlap");
  worked(event->status);
  side.take(*event);
  after_event(side);
  side.in_callback_.store(false, std::memory_order_relaxed);
}

void Side::take(const zap_event& event) {
  const std::lock_guard lock(mutex_);
  require(live_, "2: there are no events before the start, or after the terminal one");
  const std::thread::id before = std::exchange(thread_, std::this_thread::get_id());
  require(before == thread_ || before == std::thread::id(), "1: an endpoint has one thread");
  switch (event.type) {
    case ZAP_EVENT_CONNECTED:
      require(!std::exchange(connected_, true), "2: it connects once");
      ++tally.connections;
      break;
    case ZAP_EVENT_RECV_COMPLETE:
    case ZAP_EVENT_RENDEZVOUS:
      take_note(event);
      break;
    case ZAP_EVENT_CONNECT_ERROR:
    case ZAP_EVENT_DISCONNECTED:
    case ZAP_EVENT_REJECTED:
      require(connected_ == (event.type == ZAP_EVENT_DISCONNECTED), "2: the end fits the start");
      require(operations_.empty(), "2: every operation completes before the terminal event");
      require(std::strstr(zap_last_error(), "Bad address") == nullptr, "4: no memory was missing");
      live_ = false;
      offers_.clear();
      break;
    default:
      take_completion(event);
  }
}

void Side::take_note(const zap_event& event) {
  Note note;
  require(connected_ && event.data_len >= sizeof note, "a message is whole");
  std::memcpy(&note, event.data, sizeof note);
  require(note.serial == received_++, "messages come once, and in order");
  require(is_pattern(reinterpret_cast<const char*>(event.data) + sizeof note,
                     event.data_len - sizeof note, note.serial),
          "a message has the bytes that were sent");
  ++tally.messages;
  if (event.map != nullptr) {
    const auto unmap = [](zap_map_t map) { call(zap_unmap, map); };
    offers_.push_back({{event.map, unmap}, note.area, note.kind == Note::Kind::kWritable});
  } else if (const AreaPtr area =
                 note.kind == Note::Kind::kWritten ? find_area(note.area) : nullptr) {
    require(area->is_whole(), "3: a write is visible before a later message");
    ++tally.writes;
  }
}

void Side::take_completion(const zap_event& event) {
  require(!operations_.empty() && address_of(event.context) == ++completed_,
          "2: only accepted operations complete, once and in order");
  const Operation operation = std::move(operations_.front());
  operations_.pop_front();
  require(event.type == operation.completion, "8: an event is the one that zap.h gives");
  if (event.status != ZAP_ERR_OK) {
    ++tally.failed_operations;
  } else if (event.type == ZAP_EVENT_READ_COMPLETE && operation.kept) {
    require(operation.kept->is_whole(), "4: a read that succeeds has the bytes of a live map");
    ++tally.reads;
  }
}

}  // namespace libzap::test
