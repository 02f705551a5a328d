#include "libzap/rpc/responder.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

namespace libzap::rpc {

const zap_rpc_method* Responder::find(std::uint32_t number) const {
  const auto found = std::ranges::lower_bound(*methods_, number, {}, &zap_rpc_method::number);
  return found != methods_->end() && found->number == number ? &*found : nullptr;
}

// Needs the lock.
bool Responder::is_paused() const {
  return winding_down_ || reply_bytes_ >= channel_.endpoint().settings().queue_max;
}

void Responder::on_call(std::shared_ptr<Responder> self, const Header& header, Bytes payload,
                        MapReference remote) {
  auto lock = channel_.lock();
  if (header.slot >= window_) {
    violation("made more calls than the window allows");
  }
  slots_.resize(std::max<std::size_t>(slots_.size(), header.slot + 1U));
  Slot& slot = slots_[header.slot];
  if (slot.request != nullptr || slot.reply) {
    violation("made a call in the place of one that is still open");
  }
  std::unique_ptr<Request> fresh = pool_.take();
  const bool too_long = (remote ? remote->length() : payload.size()) > max_request_;
  const bool goes_now = queue_.empty() && !remote && !is_paused();
  if (!goes_now && !too_long) {
    fresh->small.assign(payload.begin(), payload.end());
  }
  Request& request = *fresh.release();
  request.responder = std::move(self);
  request.header = header;
  request.abandoned.store(false, std::memory_order_relaxed);
  request.remote = std::move(remote);
  slot.serial = header.serial;
  slot.request = &request;
  lock.unlock();
  if (too_long) {
    request.remote.reset();
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "a request here has at most %zu bytes", max_request_);
    fail(request, ZAP_RPC_BAD_PAYLOAD, text.data());
  } else if (goes_now) {
    dispatch(request, payload);
  } else {
    queue_.push(&request);
    serve_queue();
  }
}

void Responder::dispatch(Request& request, Bytes payload) const {
  if (const zap_rpc_method* method = find(request.header.word)) {
    method->handler(&request, payload.data(), payload.size(), method->context);
    return;
  }
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "the service has no method %u", request.header.word);
  fail(request, ZAP_RPC_NO_METHOD, text.data());
}

void Responder::serve_queue() {
  while (!queue_.empty() && !fetching_) {
    Request& request = *queue_.front();
    auto lock = channel_.lock();
    if (is_paused() || channel_.failed()) {
      return;
    }
    const MapReference remote = std::move(request.remote);
    if (remote && !request.abandoned && find(request.header.word) != nullptr) {
      fetching_ =
          attempt([&] { request.large = channel_.fetch(remote, this); }, set_error) == ZAP_ERR_OK;
      lock.unlock();
      if (!fetching_) {
        fail(*queue_.pop(), ZAP_RPC_NO_RESOURCES, zap_last_error());
      }
      continue;
    }
    lock.unlock();
    queue_.pop();
    const auto small = std::exchange(request.small, {});
    const auto large = std::move(request.large);
    if (request.abandoned) {
      answer(request, Kind::kReply, 0, {});
    } else {
      dispatch(request, large ? large->bytes() : small);
    }
  }
}

void Responder::on_fetched() {
  fetching_ = false;
  serve_queue();
}

// A cancellation can arrive after the reply was sent, and is then ignored.
void Responder::on_cancel(const Header& header) {
  const auto lock = channel_.lock();
  if (header.slot < slots_.size() && slots_[header.slot].request != nullptr &&
      slots_[header.slot].serial == header.serial) {
    slots_[header.slot].request->abandoned = true;
  }
}

void Responder::on_release(const Header& header) {
  auto lock = channel_.lock();
  if (header.slot >= slots_.size() || !slots_[header.slot].reply ||
      slots_[header.slot].serial != header.serial) {
    violation("released a reply that it was not given");
  }
  auto reply = std::move(slots_[header.slot].reply);
  reply_bytes_ -= size_of(reply);
  const bool over = winding_down_ && reply_bytes_ == 0;
  lock.unlock();
  reply.reset();
  if (over) {
    channel_.endpoint().close(libzap::Connection::Closing::kDrain);
  } else {
    serve_queue();
  }
}

void Responder::wind_down() {
  auto lock = channel_.lock();
  winding_down_ = true;
  if (reply_bytes_ == 0) {
    lock.unlock();
    channel_.endpoint().close(libzap::Connection::Closing::kDrain);
  }
}

void Responder::on_end() {
  auto lock = channel_.lock();
  for (Slot& slot : slots_) {
    slot.reply.reset();
    if (slot.request != nullptr) {
      slot.request->abandoned = true;
    }
  }
  lock.unlock();
  while (Request* request = queue_.pop()) {
    request->small = std::vector<unsigned char>();
    request->remote.reset();
    request->large.reset();
    answer(*request, Kind::kReply, 0, {});
  }
}

// If `send` throws, the request stays open.
template <typename Send>
void Responder::conclude(Request& request, const Send& send) {
  Responder& self = *request.responder;
  std::shared_ptr<Responder> last;  // may be the connection's, so it must outlast the lock
  const auto lock = self.channel_.lock();
  if (!self.channel_.failed()) {
    send(self);
  }
  self.slots_[request.header.slot].request = nullptr;
  last = std::move(request.responder);
  self.pool_.give(&request);
}

void Responder::answer(Request& request, Kind kind, std::int32_t code, Bytes payload) noexcept {
  const Header header{kind, request.header.slot, request.header.serial,
                      static_cast<std::uint32_t>(code)};
  conclude(request, [&](Responder& self) { self.channel_.send(header, payload); });
}

void Responder::answer(Request& request, std::unique_ptr<MappedBuffer>& buffer) {
  const Header header{Kind::kReply, request.header.slot, request.header.serial, 0};
  conclude(request, [&](Responder& self) {
    // Handlers that had already started can pass the cap, but not without end.
    constexpr std::uint64_t kMostCaps = 4;
    if (self.reply_bytes_ / kMostCaps >= self.channel_.endpoint().settings().queue_max) {
      throw Failure(ZAP_ERR_BUSY, "the caller has left {} MiB of replies unread",
                    self.reply_bytes_ / kMiB);
    }
    self.channel_.send(header, *buffer);
    self.reply_bytes_ += size_of(buffer);
    self.slots_[header.slot].reply = std::move(buffer);
  });
}

void Responder::reply(Request& request, Bytes payload) {
  const auto send = [&] {
    const Bytes wanted = request.abandoned ? Bytes() : payload;
    std::unique_ptr<MappedBuffer> buffer = request.responder->channel_.wrap(wanted);
    buffer ? answer(request, buffer) : answer(request, Kind::kReply, 0, wanted);
  };
  throw_if_failed(attempt(send, [&](zap_err_t status, const char* cause) {
    fail(request, status == ZAP_ERR_LOCAL_LEN ? ZAP_RPC_BAD_PAYLOAD : ZAP_RPC_NO_RESOURCES, cause);
    return set_error(status, cause);
  }));
}

void Responder::fail(Request& request, std::int32_t code, std::string_view error) noexcept {
  constexpr std::size_t kLongestError = 1000;
  const std::size_t length =
      std::min({error.size(), kLongestError, request.responder->channel_.longest_inline()});
  answer(request, Kind::kFailure, code, bytes_at(error.data(), length));
}

}  // namespace libzap::rpc
