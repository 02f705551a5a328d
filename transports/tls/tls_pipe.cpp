#include "transports/tls/tls_pipe.hpp"

#include <openssl/err.h>

#include <algorithm>

#include "transports/tls/errors.hpp"

namespace libzap::tls {
namespace {

constexpr std::size_t kRecordSize = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr std::size_t kBatchSize = 128 * kKiB;  // of records for one system call

// AES-GCM is safe for some 360 GiB under one key, and OpenSSL does not change it by itself.
constexpr std::size_t kBytesPerKey = 256 * kMiB;

}  // namespace

TlsPipe::TlsPipe(zap_link_t link, Session session, Fd socket)
    : link_(link), io_(link, std::move(socket)), session_(std::move(session)) {
  BIO* bio = io_.make_bio();
  SSL_set_bio(session_.get(), bio, bio);
}

// The last flush also delivers the alert to a peer that has been refused.
TlsPipe::~TlsPipe() {
  const auto send_last_records = [&] {
    send_close_notify();
    io_.flush();
  };
  attempt(send_last_records, [](zap_err_t status, const char*) { return status; });
}

// Examines the result of an OpenSSL call that did not succeed. Returns if the call only lacks input
// or met close_notify, and throws otherwise.
void TlsPipe::check(int result) {
  const int error = SSL_get_error(session_.get(), result);
  close_notify_received_ = close_notify_received_ || error == SSL_ERROR_ZERO_RETURN;
  failed_ = error != SSL_ERROR_WANT_READ && error != SSL_ERROR_ZERO_RETURN;
  io_.rethrow();
  if (failed_) {
    throw session_failure(session_.get());
  }
}

// Flushes the records, and returns whether none is left. A peer that has gone is no error here,
// because it may have sent an alert that is still to be read.
bool TlsPipe::flush_unless_peer_gone() {
  try {
    const std::size_t before = io_.unsent();
    const bool all = io_.flush();
    outcome_ |= io_.unsent() < before ? unsigned{ZAP_TP_ALIVE} : 0U;
    return all;
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
    return true;
  }
}

void TlsPipe::continue_handshake() {
  ERR_clear_error();
  if (const int result = SSL_do_handshake(session_.get()); result != 1) {
    check(result);
    if (io_.at_end() || close_notify_received_) {
      throw Failure(ZAP_ERR_CONNECT, "the peer hung up during the TLS handshake{}",
                    SSL_is_server(session_.get()) != 0 ? "" : "; does it listen with tls?");
    }
  } else {
    established_ = true;
    buffered_ = SSL_has_pending(session_.get()) != 0;
    identify(link_, identity_of(session_.get()));
  }
  flush_unless_peer_gone();
}

unsigned TlsPipe::ready(int /*fd*/, unsigned events) {
  io_.allow_reading((events & ZAP_TP_READABLE) != 0);
  if ((events & ZAP_TP_WRITABLE) != 0) {
    flush_unless_peer_gone();
  }
  if (!established_) {
    continue_handshake();
    return established_ ? ZAP_TP_READABLE | ZAP_TP_WRITABLE : 0;
  }
  return events | (buffered_ ? unsigned{ZAP_TP_READABLE} : 0U);
}

unsigned TlsPipe::take_outcome() {
  return std::exchange(outcome_, 0) | (io_.take_received() ? unsigned{ZAP_TP_ALIVE} : 0U);
}

// Decrypts into `room`, and returns how many bytes that gave: 0 if no whole record has arrived.
std::size_t TlsPipe::decrypt(MutableBytes room) {
  std::size_t count = 0;
  if (const int result = SSL_read_ex(session_.get(), room.data(), room.size(), &count);
      result != 1) {
    check(result);
    // Anyone on the path can end the TCP stream, but only the peer can end the TLS one.
    if (io_.at_end() && !close_notify_received_ && !close_notify_sent_) {
      throw Failure(ZAP_ERR_TRANSPORT, "the peer died or dropped it, or it was cut on the way");
    }
  }
  return count;
}

std::optional<std::size_t> TlsPipe::read(std::span<iovec> parts) {
  if (read_failure_) {
    std::rethrow_exception(read_failure_);
  }
  ERR_clear_error();
  std::size_t total = 0;
  bool needs_input = false;
  try {
    for (const iovec& part : parts) {
      MutableBytes room(static_cast<unsigned char*>(part.iov_base), part.iov_len);
      while (!room.empty() && !needs_input) {
        const std::size_t count = decrypt(room);
        needs_input = count == 0;
        total += count;
        room = room.subspan(count);
      }
    }
  } catch (const Failure&) {
    read_failure_ = std::current_exception();
  }
  const bool ended = close_notify_received_ || io_.at_end();
  buffered_ = read_failure_ || ended || (!needs_input && SSL_has_pending(session_.get()) != 0);
  return total == 0 && ended && !read_failure_ ? std::nullopt : std::optional(total);
}

void TlsPipe::encrypt(Bytes record) {
  bytes_since_key_update_ += record.size();
  if (bytes_since_key_update_ > kBytesPerKey &&
      SSL_key_update(session_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1) {
    bytes_since_key_update_ = record.size();
  }
  std::size_t count = 0;
  if (const int result = SSL_write_ex(session_.get(), record.data(), record.size(), &count);
      result != 1) {
    check(result);
    throw system_failure("", EPIPE);
  }
}

std::size_t TlsPipe::write(std::span<iovec> parts) {
  if (!established_) {
    io_.allow_reading(false);
    continue_handshake();
  }
  if (read_failure_) {
    throw system_failure("", EPIPE);  // the output is dropped, and then a read has the cause
  }
  if (!established_ || !io_.flush()) {
    return 0;
  }
  ERR_clear_error();
  std::size_t total = 0;
  for (const iovec& part : parts) {
    for (Bytes rest = bytes_at(part.iov_base, part.iov_len); !rest.empty();) {
      const std::size_t count = std::min(rest.size(), kRecordSize);
      encrypt(rest.first(count));
      rest = rest.subspan(count);
      total += count;
      if (io_.unsent() >= kBatchSize && !io_.flush()) {
        return total;
      }
    }
  }
  io_.flush();
  return total;
}

void TlsPipe::want(bool read, bool write) {
  if (read_failure_ && !read) {  // no later read would report it
    std::rethrow_exception(read_failure_);
  }
  if (!write) {
    io_.release_memory();
  }
  io_.socket().want(read, io_.unsent() > 0 || (write && established_));
}

void TlsPipe::send_close_notify() {
  if (established_ && !failed_ && !std::exchange(close_notify_sent_, true)) {
    io_.allow_reading(false);
    SSL_shutdown(session_.get());
    ERR_clear_error();
  }
}

std::size_t TlsPipe::finish_output() {
  send_close_notify();
  return flush_unless_peer_gone() ? io_.socket().finish_output() : Pipe::kStillHere;
}

}  // namespace libzap::tls
