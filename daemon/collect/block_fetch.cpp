#include "daemon/collect/block_fetch.hpp"

#include "support/async/completion.hpp"

namespace libzap::daemon {

std::vector<BlockRun> plan_fetch(std::span<const region::Hash> wanted,
                                 const VersionedBacking& versions, const Slot& draft,
                                 VersionedBacking::Commit& commit) {
  const std::uint64_t length = commit.version.length;
  std::vector<BlockRun> runs;
  for (std::uint64_t block = 0; block < region::blocks_in(length); ++block) {
    const auto is_in = [&](const region::HashList& list) {
      return !wanted.empty() && region::has_block(list, block, wanted[block]);
    };
    if (is_in(versions.hashes())) {
      continue;
    }
    commit.written.add(block);
    if (is_in(draft.hashes())) {
      continue;
    }
    const std::uint64_t offset = block * region::kBlockSize;
    if (runs.empty() || runs.back().offset + runs.back().length != offset ||
        runs.back().length == BlockRun::kLongest) {
      runs.push_back({offset, 0});
    }
    runs.back().length += region::length_of_block(length, block);
  }
  return runs;
}

// The segment's map can be renewed or revoked during any wait.
Task<> BlockFetch::run(Registrar& registrar, const std::vector<BlockRun>& runs) const {
  if (zap_map_t map = into.map(region::kReadWrite);
      map != nullptr && Registrar::is_needed(peer, map)) {
    co_await registrar.register_map(peer.ep.get(), map, ZAP_USE_READ_INTO);
  }
  std::array<Completion, 8> window;
  std::size_t started = 0;
  std::exception_ptr failure;
  for (std::size_t ended = 0; ended < runs.size(); ++ended) {
    for (; started < std::min(runs.size(), ended + window.size()) && !failure && is_wanted();
         ++started) {
      const BlockRun& next = runs[started];
      window[started % window.size()].start([&](Completion* context) {
        return zap_read(peer.ep.get(), from, place_in(from, value_at + next.offset),
                        into.map(region::kReadWrite),
                        pointer_to<char>(address_of(&into.bytes()[next.offset])), next.length,
                        context);
      });
    }
    if (ended == started) {
      break;
    }
    Completion& read = window[ended % window.size()];
    co_await read.wait();
    try {
      read.check();
      on_read(runs[ended].length);
    } catch (const std::exception&) {
      failure = failure ? failure : std::current_exception();
    }
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace libzap::daemon
