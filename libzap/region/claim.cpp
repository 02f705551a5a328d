#include "libzap/region/claim.hpp"

namespace libzap::region {

Claim::Claim(std::shared_ptr<Region> head, Method method, const std::string& request)
    : head_(std::move(head)), target_(head_->target()) {
  head_->client().check_may_block();
  head_->client().persevere([&](const auto& session) {
    auto granted = decode<ClaimReply>(session->call(method, request, Session::Pace::kSlow));
    session_ = session;
    target_.slot = granted.slot;
    target_.token = granted.token;
    record_ = std::move(granted.record);
  });
}

Claim Claim::hold(const std::shared_ptr<Region>& head) {
  return {head, Method::kHold, encode(head->target())};
}

Claim Claim::draft(const std::shared_ptr<Region>& head, WaitRequest expected,
                   const std::shared_ptr<VersionHistory>& history) {
  if (!head->is_writable()) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "'{}' was opened only to read", head->target().name);
  }
  expected.time_ms = static_cast<std::uint64_t>(head->client().timeout().count());
  const VersionHistory::Known before = history->known();
  Claim claim(head, Method::kDraft, encode(expected));
  history->check_write(before, claim.record_);
  claim.history_ = history;
  return claim;
}

Claim::~Claim() {
  if (session_) {
    attempt([&] { session_->tell(Method::kRelease, encode(target_)); },
            [](zap_err_t status, const char* /*cause*/) { return status; });
  }
}

std::shared_ptr<Session> Claim::take_session() {
  head_->client().check_may_block();
  if (!session_) {
    throw Failure(ZAP_ERR_PARAMETER, "this handle of '{}' has already been released or committed",
                  target_.name);
  }
  std::shared_ptr<Session> session = std::move(session_);
  if (!session->is_up()) {
    throw lapsed(target_.name);
  }
  return session;
}

Version Claim::commit(std::uint64_t length) {
  try {
    const auto version = decode<Version>(take_session()->call(
        Method::kCommit, encode(CommitRequest{target_, length}), Session::Pace::kSlow));
    history_->note_commit(version);
    return version;
  } catch (const Lost& lost) {
    throw Failure(ZAP_ERR_FLUSH, "the commit may or may not have happened: {}", lost.what());
  }
}

void Claim::release() {
  try {
    take_session()->call(Method::kRelease, encode(target_));
  } catch (const Lost&) {
    throw lapsed(target_.name);
  }
}

}  // namespace libzap::region
