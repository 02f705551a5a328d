// The head of a fabric message, and the credits that it carries. docs/wire.md has the format.
#pragma once

#include <array>
#include <cstdint>

#include "support/bytes.hpp"

namespace libzap::fabric {

enum class MessageType : std::uint8_t { kData = 0xd1, kCredits, kProbe, kEnd };

// How many messages of data each side may still send.
class CreditWindow {
 public:
  static constexpr std::size_t kSize = 8;
  static constexpr std::size_t kHeadSize = 4;
  using Head = std::array<unsigned char, kHeadSize>;

  // Throws Failure for a message that is malformed, or for which there was no credit.
  MessageType on_arrival(Bytes message);
  void on_read();  // of the whole of a message of data

  [[nodiscard]] bool may_send_data() const { return credits_ > 0; }
  [[nodiscard]] bool owes_update() const { return owed_ >= kSize / 2; }

  // It returns all the credits that are owed, once it has been sent.
  [[nodiscard]] Head head_for(MessageType type) const;
  void on_sent(MessageType type);

 private:
  std::size_t credits_ = kSize;
  std::size_t unread_ = 0;
  std::size_t owed_ = 0;
};

}  // namespace libzap::fabric
