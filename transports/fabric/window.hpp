// The head of a fabric message, and the credits that it carries. docs/wire.md has the format.
#pragma once

#include <array>
#include <cstdint>

#include "support/bytes.hpp"

namespace libzap::fabric {

enum class MessageType : std::uint8_t { kData = 0xd1, kCredits, kProbe, kEnd };

// Counts how many messages of data each side may still send. Messages owns it, and uses it under
// the link's lock.
class CreditWindow {
 public:
  static constexpr std::size_t kSize = 8;
  static constexpr std::size_t kHeadSize = 4;
  using Head = std::array<unsigned char, kHeadSize>;

  // Counts a message that has arrived, and returns its type. Throws Failure for a message that is
  // malformed, or for which there was no credit.
  MessageType on_arrival(Bytes message);
  // Records that the whole of a message of data has been read.
  void on_read();

  [[nodiscard]] bool may_send_data() const { return credits_ > 0; }
  [[nodiscard]] bool owes_update() const { return owed_ >= kSize / 2; }

  // Returns the head for the next message. Once sent, that head gives the peer all the credits that
  // it is owed.
  [[nodiscard]] Head head_for(MessageType type) const;
  void on_sent(MessageType type);

 private:
  std::size_t credits_ = kSize;
  std::size_t unread_ = 0;
  std::size_t owed_ = 0;
};

}  // namespace libzap::fabric
