#include "libzap/core/plugin/link.hpp"

#include <sys/un.h>

#include <algorithm>

namespace libzap {
namespace {

// Calls `use(sockaddr, length)` for `place`, or for the address's path if it has one.
template <typename Use>
zap_err_t with_sockaddr(const Address* address, const SocketAddress& place, const Use& use) {
  if (address == nullptr || address->path.empty()) {
    return use(place.get(), place.size());
  }
  sockaddr_un path{AF_UNIX, {}};
  address->path.copy(path.sun_path, sizeof path.sun_path - 1);
  return use(reinterpret_cast<const sockaddr*>(&path), socklen_t{sizeof path});
}

}  // namespace

Link::~Link() {
  stop();
  while (const ItemPtr undelivered{events_.pop()}) {
  }
  if (self_ != nullptr) {
    plugin_.destroy(self_);
  }
}

void Link::listen(const SocketAddress& place, OnPeer on_peer) {
  on_peer_ = std::move(on_peer);
  const auto start = [&](const sockaddr* where, socklen_t length) {
    return plugin_.listen(this, where, length, &self_);
  };
  throw_if_failed(with_sockaddr(addressing_.address().get(), place, start));
}

void Link::connect(const SocketAddress& place, Bytes data) {
  const auto start = [&](const sockaddr* where, socklen_t length) {
    return plugin_.connect(this, where, length, data.data(), data.size(), &self_);
  };
  throw_if_failed(with_sockaddr(addressing_.address().get(), place, start));
}

void Link::admit(Item& op) {
  if (plugin_.admit != nullptr) {
    throw_if_failed(plugin_.admit(self_, &op));
  }
}

void Link::attach(IoThread& thread, Runnable& runnable) {
  if (thread_ == nullptr && !ended_) {
    thread_ = &thread;
    for (Watch& watch : watches_) {
      watch.runnable = &runnable;  // which only this thread reads
      if (watch.events != 0) {
        thread.update(watch, 0);
      }
    }
  }
}

void Link::detach() {
  IoThread* thread = std::exchange(thread_, nullptr);
  for (const Watch& watch : watches_) {
    if (thread != nullptr && watch.events != 0) {
      thread->forget(watch);
    }
  }
}

void Link::watch(int fd, unsigned events) {
  auto* watch = std::ranges::find(watches_, fd, &Watch::fd);
  if (watch == watches_.end()) {
    watch = std::ranges::find(watches_, 0U, &Watch::events);
  }
  if (watch == watches_.end()) {
    throw Failure(ZAP_ERR_RESOURCE, "a link can watch only {} descriptors", watches_.size());
  }
  watch->fd = fd;
  const unsigned before = std::exchange(watch->events, events);
  if (thread_ != nullptr && events != before) {
    thread_->update(*watch, before);
  }
}

void Link::answer(bool accept, Bytes data) {
  if (!ended_) {
    throw_if_failed(plugin_.answer(self_, accept, data.data(), data.size()));
  }
}

void Link::transmit(ItemChain ops) {
  for (Item* op = ops.front(); op != nullptr; op = op->next_item) {
    op->next = op->next_item;
    ++submitted_;
  }
  Item* first = ops.front();
  pending_.append(ops);
  wants_turn_ = false;
  if (!ended_) {
    note(plugin_.transmit(self_, first));
  }
}

bool Link::progress(int fd, unsigned events) {
  const auto before = signs_of_life_;
  if (!ended_) {
    buffered_input_ = false;
    note(plugin_.progress(self_, fd, events));
  }
  return signs_of_life_ != before || needs_run() || wants_turn_;
}

void Link::note(unsigned outcome) {
  signs_of_life_ += (outcome & ZAP_TP_ALIVE) != 0 ? 1 : 0;
  advances_ += (outcome & ZAP_TP_ADVANCED) != 0 ? 1 : 0;
  lingering_ = lingering_ || (outcome & ZAP_TP_LINGERING) != 0;
  wants_turn_ = wants_turn_ || (outcome & ZAP_TP_AGAIN) != 0;
  moved_bulk_ = moved_bulk_ || (outcome & ZAP_TP_BULK) != 0;
  buffered_input_ = buffered_input_ || (outcome & ZAP_TP_MORE) != 0;
}

void Link::arm() {
  if (!ended_) {
    plugin_.arm(self_);
  }
}

Mapping Link::map_directly(const Map& remote) {
  const bool possible = !ended_ && plugin_.attach != nullptr;
  return {possible ? plugin_.attach(self_, remote.key(), remote.length()) : nullptr,
          remote.length()};
}

Mapping Link::map_privately(const Map& remote) {
  zap_view* view = view_of(remote);
  const bool possible = view != nullptr && view->attach_privately != nullptr;
  return {possible ? view->attach_privately(view) : nullptr, remote.length()};
}

zap_view* Link::view_of(const Map& remote) {
  const bool possible = !ended_ && plugin_.view != nullptr;
  return possible ? plugin_.view(self_, remote.key(), remote.length()) : nullptr;
}

void Link::find_view(const Map& remote, ViewReference& reference) {
  if (zap_view* view = view_of(remote)) {
    reference.set(*view);
  }
}

void Link::ring_timer(Time now) {
  if (timer_ <= now) {
    timer_ = kNever;
    progress(-1, ZAP_TP_TIMER);
  }
}

void Link::close() {
  if (!std::exchange(closing_, true) && !ended_) {
    plugin_.close(self_);
  }
}

void Link::stop() {
  ended_ = true;
  detach();
  if (!std::exchange(stopped_, true) && self_ != nullptr) {
    plugin_.stop(self_);
  }
  while (!pending_.empty()) {
    complete(*pending_.front(), ZAP_ERR_FLUSH);
  }
  next_notice_.reset();
  grants_.clear();
}

void* Link::buffer(std::size_t length) {
  next_notice_ = new_item();
  return next_notice_->room_for(length);
}

void Link::notify(const zap_notice& notice) {
  if (notice.size < sizeof notice) {
    throw Failure(ZAP_ERR_TRANSPORT, "the plugin did not set the size of a notice");
  }
  if (ended_ || closing_) {
    return;
  }
  ItemPtr item;
  if (next_notice_ && notice.data == next_notice_->buffer.data()) {
    item = std::move(next_notice_);
    item->data = item->buffer.data();
    item->length = notice.length;
  } else {
    item = new_item();
    item->copy_in(bytes_at(notice.data, notice.length));
  }
  item->event = notice.type;
  if (notice.type == ZAP_EVENT_RENDEZVOUS) {
    item->map = new Map(notice, addressing_.id());
  }
  if (notice.type == ZAP_EVENT_REJECTED) {
    end(ZAP_ERR_CONNECT, "the peer rejected the connection");
    ending_.rejection = std::move(item);
  } else {
    events_.push(item.release());
  }
}

void Link::complete(Item& op, zap_err_t status) {
  op.status = status;
  op.done = true;
  while (!pending_.empty() && pending_.front()->done) {
    Item& oldest = *pending_.pop();
    if (batch_status_ != ZAP_ERR_OK) [[unlikely]] {
      oldest.status = batch_status_;
    }
    batch_status_ = oldest.batch_continues ? oldest.status : ZAP_ERR_OK;
    events_.push(&oldest);
    ++completed_;
  }
}

void Link::on_refused_request(std::uint32_t key, std::uint64_t address,
                              std::uint64_t length) noexcept {
  if (grants_.never_gave(key)) {
    end(ZAP_ERR_TRANSPORT, "the peer used a key that it was not given on this connection");
  } else if (address + length < address) {
    end(ZAP_ERR_TRANSPORT, "the peer asked for a range that wraps around");
  }
}

void Link::end(zap_err_t status, const char* cause) noexcept {
  if (!std::exchange(ended_, true)) {
    ending_.status = status;
    keep_cause(ending_.cause, cause);
  }
}

}  // namespace libzap
