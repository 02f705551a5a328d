#pragma once

#include "cli/handles.hpp"
#include "daemon/store/kernel_share.hpp"
#include "protocol/key.hpp"

namespace libzap::daemon {

// Memory for peers, with a map for each kind of them.
class Segment {
 public:
  using For = KernelShare::For;

  Segment(std::size_t size, For purpose);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] MutableBytes bytes() const { return memory_.bytes(); }
  [[nodiscard]] zap_map_t map(unsigned access) const;

  // Blocks. Afterwards only a peer that maps the memory itself can reach it.
  void withdraw();
  void withdraw_from_writers() { memory_.unmap(); }

 private:
  std::uint64_t id_ = region::random_id();
  KernelShare share_;
  cli::Memory memory_;
  cli::MapHandle read_only_;
};

}  // namespace libzap::daemon
