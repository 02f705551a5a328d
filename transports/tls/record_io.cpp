#include "transports/tls/record_io.hpp"

#include <openssl/ssl3.h>

#include "support/failure.hpp"
#include "transports/stream/frame.hpp"

namespace libzap::tls {

BIO* RecordIo::make_bio() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "zap");
    if (made == nullptr) {
      throw std::bad_alloc();
    }
    BIO_meth_set_read_ex(made, on_read);
    BIO_meth_set_write_ex(made, on_write);
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* bio = BIO_new(method);
  if (bio == nullptr) {
    throw std::bad_alloc();
  }
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  return bio;
}

// Reports an error or the end of the stream to OpenSSL as a mere lack of bytes. The pipe learns the
// truth from rethrow() and at_end().
int RecordIo::on_read(BIO* bio, char* data, std::size_t room, std::size_t* count) {
  RecordIo& io = *static_cast<RecordIo*>(BIO_get_data(bio));
  *count = 0;
  try {
    *count = io.may_read_ ? io.receive({reinterpret_cast<unsigned char*>(data), room}) : 0;
  } catch (const std::exception&) {
    io.failure_ = std::current_exception();
  }
  io.may_read_ = *count == room;
  BIO_clear_retry_flags(bio);
  if (*count == 0) {
    BIO_set_retry_read(bio);
  }
  return *count > 0 ? 1 : 0;
}

int RecordIo::on_write(BIO* bio, const char* data, std::size_t size, std::size_t* count) {
  RecordIo& io = *static_cast<RecordIo*>(BIO_get_data(bio));
  try {
    const Bytes bytes = bytes_at(data, size);
    io.outgoing_.insert(io.outgoing_.end(), bytes.begin(), bytes.end());
    *count = size;
    return 1;
  } catch (const std::exception&) {
    io.failure_ = std::current_exception();
    return 0;
  }
}

std::size_t RecordIo::receive(MutableBytes room) {
  iovec part{room.data(), room.size()};
  std::optional<std::size_t> count;
  try {
    count = socket_.read({&part, 1});
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
  }
  at_end_ = !count;
  if (count.value_or(0) > 0) {
    just_received_ = true;
    if (!std::exchange(ever_received_, true)) {
      check_first_bytes(room);
    }
  }
  return count.value_or(0);
}

// Throws Failure if the peer does not speak TLS. A sock client is also sent a plain rejection,
// which is the only explanation that it understands.
void RecordIo::check_first_bytes(Bytes bytes) {
  if (bytes[0] == 0) {
    constexpr std::string_view kReason = "this port speaks tls, not sock";
    outgoing_ = stream::encode_greeting(stream::FrameType::kRejected,
                                        bytes_at(kReason.data(), kReason.size()), 0);
    sent_ = 0;
    throw Failure(ZAP_ERR_TRANSPORT, "the peer speaks plain sock, and this side tls");
  }
  if (bytes[0] != SSL3_RT_HANDSHAKE && bytes[0] != SSL3_RT_ALERT) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer does not speak TLS");
  }
}

void RecordIo::rethrow() const {
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

bool RecordIo::flush() {
  if (unsent() > 0) {
    iovec part{&outgoing_[sent_], unsent()};
    try {
      sent_ += socket_.write({&part, 1});
    } catch (const Failure&) {
      outgoing_.clear();
      sent_ = 0;
      throw;
    }
  }
  if (unsent() == 0) {
    outgoing_.clear();
    sent_ = 0;
  }
  return outgoing_.empty();
}

void RecordIo::release_memory() {
  constexpr std::size_t kMostKept = 4 * kKiB;
  if (outgoing_.empty() && outgoing_.capacity() > kMostKept) {
    outgoing_ = std::vector<unsigned char>();
  }
}

}  // namespace libzap::tls
