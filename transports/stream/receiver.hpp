#pragma once

#include "transports/plugin.hpp"
#include "transports/stream/bypass.hpp"
#include "transports/stream/input.hpp"
#include "transports/stream/outstanding_requests.hpp"
#include "transports/stream/sender.hpp"
#include "transports/stream/stage.hpp"

namespace libzap::stream {

// Turns the bytes in the pipe into messages, served requests and completions. It passes replies to
// the Sender, and leaves the frames of the handshake to its caller. A Connection owns it, and uses
// it under the link's lock.
class Receiver : Immovable {
 public:
  // What the next request waits for before it can be served.
  enum class Stall : std::uint8_t { kNone, kForCallbacks, kForReplies };

  enum class ParseResult : std::uint8_t { kDone, kGreeting };

  // A frame of the handshake. Its bytes are valid until the next parse().
  struct Greeting {
    FrameType type;
    Bytes data;
    Bytes trailer;
  };

  // `bypass` is the pipe's, and may be null.
  Receiver(zap_link_t link, Pipe& pipe, Bypass* bypass, OutstandingRequests& requests,
           Sender& sender)
      : link_(link), pipe_(pipe), bypass_(bypass), requests_(requests), sender_(sender) {}

  void set_features(std::uint32_t features) { features_ = features; }
  void on_closing() { closing_ = true; }

  // Records that the application has handled every message so far.
  void on_callbacks_done() { notified_ = false; }

  // Reads from the pipe once. Returns false at the end of the stream.
  [[nodiscard]] bool read();

  // Handles frames until the input runs out or a request stalls. After a frame of the handshake it
  // returns kGreeting at once: the caller must then handle greeting(), and call it again. Throws
  // Failure for a frame that is malformed, or that `stage` does not allow.
  [[nodiscard]] ParseResult parse(Stage stage);
  [[nodiscard]] Greeting greeting() const;

  [[nodiscard]] Stall stall() const { return stall_; }
  [[nodiscard]] bool has_partial_frame() const { return in_frame_ || !input_.bytes().empty(); }

  // Returns the bits for progress() that have gathered since the last call.
  unsigned take_outcome() { return std::exchange(outcome_, 0); }

  // Frees the buffer. Nothing can be received afterwards.
  void stop() { input_ = {}; }

 private:
  bool must_stall(const Frame& frame);
  void prefetch_ahead();
  void begin_frame(Stage stage);
  unsigned char* destination(Pin& pin);
  void end_frame();
  void serve_atomic();
  void end_message();
  [[nodiscard]] bool serving() const;

  zap_link_t link_;
  Pipe& pipe_;
  Bypass* const bypass_;
  OutstandingRequests& requests_;
  Sender& sender_;
  std::uint32_t features_ = 0;
  unsigned outcome_ = 0;
  bool closing_ = false;

  // The addresses that the map with this key had when it was last looked up.
  struct {
    std::uint32_t key = 0;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
  } last_map_;

  Input input_;
  Stall stall_ = Stall::kNone;
  bool notified_ = false;  // a message has arrived since the callbacks last ran

  bool in_frame_ = false;
  bool counted_ = false;  // the write request, as traffic
  Frame frame_;
  std::size_t wanted_ = 0;  // how many bytes of the frame's body are kept
  std::size_t got_ = 0;     // how many bytes of the frame's body have arrived
  unsigned char* message_ = nullptr;
};

}  // namespace libzap::stream
