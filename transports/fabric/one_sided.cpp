#include "transports/fabric/one_sided.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>

namespace libzap::fabric {
namespace {

constexpr unsigned kMostTransfers = 64;

std::uint64_t& bytes_completed(zap_op& op) { return op.scratch[1]; }

}  // namespace

bool OneSided::is_usable(const fi_info& info, Endpoint& endpoint) {
  constexpr int kAdapterMrMode = FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
  if ((info.domain_attr->mr_mode & kAdapterMrMode) != kAdapterMrMode ||
      info.domain_attr->mr_key_size > sizeof(std::uint32_t)) {
    return false;
  }
  // If the registration cache is on, registering the same memory twice gives the same key.
  static std::array<unsigned char, 64> sample;
  const auto first = endpoint.domain()->register_memory(sample, FI_REMOTE_READ);
  const auto second = endpoint.domain()->register_memory(sample, FI_REMOTE_READ);
  if (first && second && fi_mr_key(first.get()) != fi_mr_key(second.get())) {
    return true;
  }
  log(ZAP_LOG_WARN,
      "reads and writes are not one-sided, as libfabric's registration cache is on, or memory "
      "cannot be locked; set FI_MR_CACHE_MAX_COUNT=0, and check ulimit -l");
  return false;
}

OneSided::OneSided(zap_link_t link, const fi_info& info, Endpoint& endpoint)
    : link_(link),
      endpoint_(endpoint),
      longest_piece_(std::min({info.ep_attr->max_msg_size, info.ep_attr->max_order_raw_size,
                               info.ep_attr->max_order_waw_size, 64 * kMiB})) {
  transfers_.resize(std::min(queue_depth(link, kMostTransfers), kMostTransfers));
  for (Transfer& transfer : transfers_) {
    transfer.kind = WorkRequest::Kind::kTransfer;
    free_.push_back(&transfer);
  }
}

std::uint32_t OneSided::offer(zap_map_t map, std::uint32_t /*key*/) {
  fid_mr* region = endpoint_.domain()->registration(map, ZAP_OP_SHARE);
  return region == nullptr ? 0 : static_cast<std::uint32_t>(fi_mr_key(region));
}

fid_mr* OneSided::local_registration(const zap_op& op) const {
  return endpoint_.domain()->registration(op.map, op.kind);
}

bool OneSided::reaches(const zap_op& op) {
  // No provider promises that its atomics are atomic against the owner's processor.
  if (op.kind == ZAP_OP_ATOMIC || stream::ticket_of(op) == 0 || op.length == 0 ||
      longest_piece_ == 0) {
    return false;
  }
  const Pin pin(op.map);
  const bool registered = pin && local_registration(op) != nullptr;
  if (!registered && posted_ > 0) {
    throw Failure(ZAP_ERR_MAPPING, "a map was unmapped in the middle of a large transfer");
  }
  return registered;
}

unsigned OneSided::take(OpChain& ops) {
  while (!ops.empty() && !free_.empty() && reaches(*ops.front())) {
    zap_op& op = *ops.front();
    if (const Pin pin(op.map); pin && !post(op, local_registration(op))) {
      return idle() ? ZAP_TP_AGAIN : 0;
    }
    if (posted_ == op.length) {
      posted_ = 0;
      ops.pop();
    }
  }
  return 0;
}

// Posts the next piece of `op`. Returns false if the provider has no room for it now.
bool OneSided::post(zap_op& op, fid_mr* region) {
  Transfer& transfer = *free_.back();
  transfer.op = &op;
  transfer.length = std::min(op.length - posted_, longest_piece_);
  const auto start = [&](const auto& call) {
    return call(endpoint_.get(), op.data + posted_, transfer.length, fi_mr_desc(region), 0,
                op.remote_address + posted_, stream::ticket_of(op),
                static_cast<WorkRequest*>(&transfer));
  };
  const ssize_t result =
      gated([&] { return op.kind == ZAP_OP_READ ? start(fi_read) : start(fi_write); });
  if (result == -FI_EAGAIN) {
    return false;
  }
  check(result, "cannot start a transfer");
  free_.pop_back();
  posted_ += transfer.length;
  return true;
}

// No peer checks the key of an empty read, but iWARP adapters reserve 0.
void OneSided::probe() {
  if (idle()) {  // otherwise the transfers in flight serve as probes
    free_.back()->op = nullptr;
    if (gated([&] {
          return fi_read(endpoint_.get(), nullptr, 0, nullptr, 0, 0, 1,
                         static_cast<WorkRequest*>(free_.back()));
        }) == 0) {
      free_.pop_back();
    }
  }
}

void OneSided::on_completion(WorkRequest& work, zap_err_t status) {
  auto& transfer = static_cast<Transfer&>(work);
  free_.push_back(&transfer);
  // The core flushes the rest, once the endpoint is closed and nothing can touch their memory.
  if (transfer.op == nullptr || status == ZAP_ERR_FLUSH) {
    return;
  }
  bytes_completed(*transfer.op) += transfer.length;
  if (status != ZAP_ERR_OK || bytes_completed(*transfer.op) == transfer.op->length) {
    zap_tp_complete(link_, transfer.op, status);
  }
}

}  // namespace libzap::fabric
