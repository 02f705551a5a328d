#include "tools/bench/endpoint_driver.hpp"

namespace libzap::bench {

// An empty read hands the start over to the I/O thread.
void EndpointDriver::start(std::uint64_t count) {
  count_ = count;
  client_->start([this](const zap_event& event) { return on_event(event); });
  client_->read(0, landing_, landing_.bytes().first(0));
}

void EndpointDriver::change(MutableBytes bytes, Place& place) {
  if (run_.work.op == Op::kWrite) {
    client_->write(place.offset, run_.pattern, bytes, &place);
  } else if (run_.work.op == Op::kFetchAdd) {
    client_->fetch_add(0, 1, &place);
  } else {
    client_->send(run_.pattern, bytes);
  }
}

[[gnu::flatten]] bool EndpointDriver::on_event(const zap_event& event) {
  if (event.type == ZAP_EVENT_SEND_MAPPED_COMPLETE) {
    return false;
  }
  Place* place = event.type == ZAP_EVENT_RECV_COMPLETE ? &places_[next_echo_++ % places_.size()]
                                                       : static_cast<Place*>(event.context);
  return place == nullptr ? fill() : on_completion(*place, {event.data, event.data_len});
}

}  // namespace libzap::bench
