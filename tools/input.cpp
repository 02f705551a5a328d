#include "tools/input.hpp"

#include <fcntl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <chrono>
#include <csignal>

#include "cli/buffer.hpp"
#include "support/failure.hpp"
#include "support/xxhash.hpp"

namespace libzap::tools {
namespace {

using namespace std::chrono_literals;

std::chrono::nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// A write that is under way, or a store through a mapping, need not change the file's times. The
// kernel grants a read lease only while no process has the file open for writing.
enum class Writers : std::uint8_t { kNone, kSome, kUnknown };

Writers writers_of(const File& file) {
  // SIGURG is ignored by default, unlike a lease's usual signal.
  fcntl(file.fd(), F_SETSIG, SIGURG);
  if (fcntl(file.fd(), F_SETLEASE, F_RDLCK) != 0) {
    return errno == EAGAIN ? Writers::kSome : Writers::kUnknown;
  }
  fcntl(file.fd(), F_SETLEASE, F_UNLCK);
  return Writers::kNone;
}

// Another change within the same tick of the file system's clock would get the same time.
bool has_just_changed(const struct stat& status) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return now - since_epoch(status.st_ctim) < (status.st_ctim.tv_nsec == 0 ? 3000ms : 50ms);
}

}  // namespace

Input::Input(File file)
    : file_(std::move(file)), before_(file_.status()), start_(lseek(file_.fd(), 0, SEEK_CUR)) {
  if (S_ISREG(before_.st_mode)) {
    timestamps_reliable_ = !has_just_changed(before_) && writers_of(file_) == Writers::kNone;
  }
}

void Input::note(std::uint64_t offset, Bytes bytes) {
  const bool is_kept = S_ISREG(before_.st_mode) && !bytes.empty();
  const std::uint64_t hash = is_kept ? XXH3_64bits(bytes.data(), bytes.size()) : 0;
  const std::lock_guard lock(mutex_);
  done_ += bytes.size();
  if (is_kept) {
    pieces_.push_back({offset, bytes.size(), hash});
  }
}

std::size_t Input::read(MutableBytes into) {
  const std::size_t count = file_.read(into);
  note(done_, into.first(count));
  return count;
}

void Input::read_at(std::uint64_t offset, MutableBytes into) {
  if (file_.read_at(start_ + static_cast<off_t>(offset), into) != into.size()) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION, "{} changed while it was being read", file_.name());
  }
  note(offset, into);
}

// Reads the same pieces a second time. If the hashes match, the file held all of those bytes
// between the two passes.
bool Input::reads_the_same_again() const {
  if (pieces_.empty()) {
    return true;
  }
  const cli::Buffer buffer(std::ranges::max(pieces_, {}, &Piece::length).length);
  return std::ranges::all_of(pieces_, [&](const Piece& piece) {
    const MutableBytes again = buffer.bytes().first(piece.length);
    return file_.read_at(start_ + static_cast<off_t>(piece.offset), again) == again.size() &&
           XXH3_64bits(again.data(), again.size()) == piece.hash;
  });
}

Input::Change Input::change() const {
  if (!S_ISREG(before_.st_mode)) {
    return Change::kNone;
  }
  const bool has_its_size = std::cmp_equal(done_, std::max<off_t>(before_.st_size - start_, 0));
  if (struct statfs system{}; !has_its_size && fstatfs(file_.fd(), &system) == 0 &&
                              system.f_blocks == 0 && file_.status().st_size == before_.st_size) {
    return Change::kNone;  // The kernel generates this file's content at each read.
  }
  const Writers writers = writers_of(file_);
  const struct stat after = file_.status();
  const bool untouched = timestamps_reliable_ && writers == Writers::kNone &&
                         since_epoch(after.st_ctim) == since_epoch(before_.st_ctim);
  // An empty file that a program has open is about to be filled, as by "command >file".
  if ((done_ == 0 && (writers == Writers::kSome || after.st_size != before_.st_size)) ||
      (!untouched && !reads_the_same_again())) {
    return Change::kOther;
  }
  return has_its_size && file_.status().st_size == before_.st_size ? Change::kNone : Change::kGrown;
}

}  // namespace libzap::tools
