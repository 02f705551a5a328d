#include "transports/fabric/messages.hpp"

#include <algorithm>

#include "support/units.hpp"

namespace libzap::fabric {

Messages::Messages(Endpoint& endpoint) : endpoint_(endpoint) {
  const MutableBytes memory = memory_.reserve(slots_.size() * kBufferSize);
  region_ = endpoint_.domain()->register_memory(memory, FI_SEND | FI_RECV);
  if (!region_) {
    const int error = errno;
    throw Failure(ZAP_ERR_RESOURCE, "cannot register {} of buffers: {}; check ulimit -l",
                  format_size(memory.size()), fi_strerror(error));
  }
  idle_.reserve(kBuffers);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    slot.data = &memory[index * kBufferSize];
    slot.kind = index < kBuffers ? WorkRequest::Kind::kReceive : WorkRequest::Kind::kSend;
    if (index < kBuffers) {
      post_receive(slot);
    } else {
      idle_.push_back(&slot);
    }
  }
}

void Messages::post_receive(Slot& slot) {
  check(gated([&] {
          return fi_recv(endpoint_.get(), slot.data, kBufferSize, fi_mr_desc(region_.get()), 0,
                         static_cast<WorkRequest*>(&slot));
        }),
        "cannot post a receive");
}

void Messages::on_receive(WorkRequest& work, std::size_t length) {
  auto& slot = static_cast<Slot&>(work);
  const Bytes message(slot.data, length <= kBufferSize ? length : 0);
  if (const Type type = window_.on_arrival(message); type == Type::kData) {
    slot.unread = message.subspan(kHeadSize);
    arrived_.push_back(&slot);
  } else {
    peer_finished_ = peer_finished_ || type == Type::kEnd;
    post_receive(slot);
  }
}

bool Messages::on_sent(WorkRequest& work) {
  idle_.push_back(static_cast<Slot*>(&work));
  const bool probe = probe_ == &work;
  probe_ = probe ? nullptr : probe_;
  return probe;
}

std::size_t Messages::read(std::span<const iovec> parts) {
  std::size_t total = 0;
  for (const iovec& part : parts) {
    for (std::size_t done = 0; done < part.iov_len && has_input();) {
      Slot& slot = *arrived_.front();
      const std::size_t count = std::min(part.iov_len - done, slot.unread.size());
      copy_to(static_cast<unsigned char*>(part.iov_base) + done, slot.unread.first(count));
      slot.unread = slot.unread.subspan(count);
      done += count;
      total += count;
      if (slot.unread.empty()) {
        arrived_.pop_front();
        post_receive(slot);
        window_.on_read();
      }
    }
  }
  return total;
}

std::size_t Messages::write(std::span<const iovec> parts) {
  constexpr std::size_t kLongestPayload = kBufferSize - kHeadSize;
  std::size_t total = 0;
  std::size_t done = 0;  // of the first part
  while (!parts.empty() && has_room()) {
    std::size_t payload = 0;
    while (!parts.empty() && payload < kLongestPayload) {
      const Bytes rest = bytes_at(parts[0].iov_base, parts[0].iov_len).subspan(done);
      const std::size_t count = std::min(rest.size(), kLongestPayload - payload);
      copy_to(idle_.back()->data + kHeadSize + payload, rest.first(count));
      payload += count;
      done = count == rest.size() ? 0 : done + count;
      parts = parts.subspan(count == rest.size() ? 1 : 0);
    }
    total += send(Type::kData, payload) ? payload : 0;
  }
  return total;
}

// Sends a message from the last idle buffer. Returns false if the provider has no room for it now.
bool Messages::send(Type type, std::size_t payload) {
  Slot& slot = *idle_.back();
  copy_to(slot.data, window_.head_for(type));
  const iovec part{slot.data, kHeadSize + payload};
  void* descriptor = fi_mr_desc(region_.get());
  const fi_msg message{&part, &descriptor, 1, 0, static_cast<WorkRequest*>(&slot), 0};
  const bool acknowledged = type == Type::kProbe || type == Type::kEnd;
  const ssize_t result = gated([&] {
    return fi_sendmsg(endpoint_.get(), &message,
                      FI_COMPLETION | (acknowledged ? FI_TRANSMIT_COMPLETE : FI_INJECT_COMPLETE));
  });
  if (result == -FI_EAGAIN) {
    refused_ = true;
    return false;
  }
  check(result, "");
  idle_.pop_back();
  probe_ = type == Type::kProbe ? &slot : probe_;
  window_.on_sent(type);
  return true;
}

void Messages::send_control_messages() {
  if (end_wanted_ && !end_sent_ && !idle_.empty()) {
    end_sent_ = send(Type::kEnd, 0);
  }
  if (window_.owes_update() && !idle_.empty()) {
    send(Type::kCredits, 0);
  }
  if (probe_wanted_ && !idle_.empty()) {
    probe_wanted_ = !send(Type::kProbe, 0);
  }
}

}  // namespace libzap::fabric
