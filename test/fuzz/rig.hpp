#pragma once

#include <zap/group.h>

#include <string>

#include "support/fd.hpp"
#include "support/immovable.hpp"
#include "test/fuzz/targets.hpp"
#include "transports/stream/frame.hpp"

namespace libzap::fuzz {

// The core and the stream protocol on this thread, over a pipe whose far end is the fuzzer.
class Rig : Immovable {
 public:
  // What the pipe and its far end share.
  struct Wire {
    Fd bell;
    Octets incoming;
    std::size_t taken = 0;
    std::size_t step = SIZE_MAX;  // the most that one read takes
    std::size_t room = SIZE_MAX;  // what can still be written
    bool ended = false;
    Octets outgoing;
  };

  // The callback gets the request of a passive rig, or the events of an active one.
  Rig(bool active, zap_cb_fn_t callback, void* context);

  ~Rig();  // returns after the last callback

  [[nodiscard]] zap_group_t group() const { return group_; }

  // Each of these runs the library until it has no more to do.
  void send(Bytes bytes);
  void send(const stream::Frame& frame, Bytes body = {});  // pads the body to the frame's length
  void settle();

  // One thing that a peer might do: send any frame or any bytes, stall, or hang up.
  void misbehave(Input& input);

 private:
  stream::Frame any_frame(Input& input) const;
  void parse_output();

  Wire wire_;
  zap_group_t group_ = nullptr;
  zap_ep_t first_ = nullptr;
  std::vector<stream::Frame> shares_;
  stream::Frame last_request_;
};

}  // namespace libzap::fuzz
