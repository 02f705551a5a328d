#pragma once

#include <functional>
#include <memory>

#include "transports/plugin.hpp"
#include "transports/stream/bypass.hpp"
#include "transports/stream/outstanding_requests.hpp"
#include "transports/stream/pipe.hpp"
#include "transports/stream/receiver.hpp"
#include "transports/stream/sender.hpp"
#include "transports/stream/stage.hpp"

namespace libzap::stream {

// One connection of the stream protocol, over any pipe. Reads and writes are requests that the
// map's owner serves. This class runs the handshake and the close, and drives a Sender and a
// Receiver. The link owns it, and calls it under the link's lock, except for admit(), which any
// thread may call.
class Connection : public LinkHandler {
 public:
  // A new connection is the passive side. connect() makes it the active side.
  Connection(zap_link_t link, std::unique_ptr<Pipe> pipe);
  void connect(Bytes data);

  // Throws Failure with `status` for handshake data that no frame can hold.
  static void check_greeting(Bytes data, zap_err_t status);

  void answer(bool accept, Bytes data) override;
  void admit(zap_op& op) override {
    if (admission_) {
      admission_(op);
    }
  }
  unsigned transmit(zap_op* ops) override;
  unsigned progress(int fd, unsigned events) override;
  void arm() override { pipe_->arm(); }
  void* attach(std::uint64_t key, std::uint64_t length) override {
    return bypass_ == nullptr ? nullptr : bypass_->attach(key, length);
  }
  zap_view* view(std::uint64_t key, std::uint64_t length) override {
    return bypass_ == nullptr ? nullptr : bypass_->view(key, length);
  }
  void close() override;
  void stop() override;

 private:
  void receive();
  void parse();
  [[gnu::noinline]] void on_greeting();
  void set_features(std::uint32_t features);
  [[gnu::noinline]] void on_end_of_stream();
  [[gnu::noinline]] void finish_closing();
  void allow_orderly_close();  // unless a write is unanswered
  unsigned finish_call();

  std::unique_ptr<Pipe> pipe_;
  Bypass* const bypass_ = pipe_->bypass();
  const std::function<void(const zap_op&)> admission_ = pipe_->admission();
  OutstandingRequests requests_;
  Sender sender_;
  Receiver receiver_;

  Stage stage_ = Stage::kAwaitRequest;
  std::uint32_t features_ = 0;

  bool closing_ = false;
  unsigned close_outcome_ = 0;  // bits for progress() to return
  unsigned close_poll_ms_ = 0;
  std::size_t undelivered_ = Pipe::kStillHere;  // the last result of Pipe::finish_output()
};

}  // namespace libzap::stream
