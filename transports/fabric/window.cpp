#include "transports/fabric/window.hpp"

#include "support/failure.hpp"

namespace libzap::fabric {

MessageType CreditWindow::on_arrival(Bytes message) {
  const auto type = message.size() < kHeadSize ? MessageType{} : MessageType{message[0]};
  const bool data = type == MessageType::kData;
  if (type < MessageType::kData || type > MessageType::kEnd ||
      data == (message.size() == kHeadSize)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer does not speak libzap's fabric protocol");
  }
  credits_ += message[1];
  unread_ += data ? 1 : 0;
  if (credits_ > kSize || unread_ + owed_ > kSize) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer miscounts its credits");
  }
  return type;
}

void CreditWindow::on_read() {
  --unread_;
  ++owed_;
}

CreditWindow::Head CreditWindow::head_for(MessageType type) const {
  return {static_cast<unsigned char>(type), static_cast<unsigned char>(owed_), 0, 0};
}

void CreditWindow::on_sent(MessageType type) {
  credits_ -= type == MessageType::kData ? 1 : 0;
  owed_ = 0;
}

}  // namespace libzap::fabric
