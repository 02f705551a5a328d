#include "libzap/region/claim.hpp"

namespace libzap::region {

Task<Claim::Ptr> Claim::request(Route& route, const Target& target, Method method,
                                std::string encoded) {
  auto claim = std::make_shared<Claim>(route, target);
  const Route::UseMember make_call = [&](Client& member,
                                         const ConnectionPtr& connection) -> Task<> {
    auto reply =
        decode<ClaimReply>(co_await connection->call(method, encoded, Connection::Pace::kSlow));
    claim->target_.slot = reply.slot;
    claim->target_.token = reply.token;
    claim->description_ = std::move(reply.description);
    claim->capacity_ = reply.capacity;
    claim->member_ = &member;
    member.holdings().add_claim(reply.token);
  };
  co_await route.with_member(make_call);
  co_return claim;
}

Claim::~Claim() { give_up(); }

void Claim::note_mapping() {
  std::uint64_t never = kUnmapped;
  mapped_at_.compare_exchange_strong(never, fork_steps);
}

// A child inherits the mapping, but not the claim. The count is odd while a fork is under way.
bool Claim::is_mapped_in_child() const {
  return mapped_at_ != kUnmapped && (mapped_at_ != fork_steps || mapped_at_ % 2 != 0);
}

// Releases the claim without waiting, unless it is already over.
void Claim::give_up() noexcept {
  if (const std::uint64_t token = std::exchange(target_.token, 0); token != 0) {
    member_->holdings().release_claim(token, is_mapped_in_child());
  }
}

// Makes the call that ends the claim. That may be repeated after a lost connection, as a token
// works only once. `first_loss` is set if a call may have arrived without its reply.
Task<std::string> Claim::end_by(Method method, std::string encoded,
                                std::optional<ConnectionLost>& first_loss) {
  if (target_.token == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "this handle of '{}' has already been released or committed",
                  target_.name);
  }
  std::string reply;
  try {
    const Client::UseConnection make_call = [&](const ConnectionPtr& connection) -> Task<> {
      try {
        reply = co_await connection->call(method, encoded, Connection::Pace::kSlow);
      } catch (const CallDeferred&) {
        throw;
      } catch (const ConnectionLost& lost) {
        first_loss = first_loss.value_or(lost);
        throw;
      }
    };
    co_await route_.with_connection(make_call);
  } catch (const std::exception&) {
    give_up();
    throw;
  }
  member_->holdings().forget_claim(std::exchange(target_.token, 0));
  co_return reply;
}

Task<Version> Claim::commit(std::uint64_t length, const BlockSet& written,
                            VersionHistory& history) {
  const std::string encoded = encode(CommitRequest{target_, length, written});
  std::optional<ConnectionLost> first_loss;
  try {
    const auto version = decode<Version>(co_await end_by(Method::kCommit, encoded, first_loss));
    history.note_commit(version);
    co_return version;
  } catch (const Failure&) {
    if (!first_loss) {
      throw;
    }
    throw Failure(ZAP_ERR_FLUSH, "the commit may or may not have happened: {}", first_loss->what());
  }
}

Task<> Claim::release() {
  std::optional<ConnectionLost> first_loss;
  const std::string encoded = encode(ReleaseRequest{target_, is_mapped_in_child() ? 1U : 0U});
  try {
    co_await end_by(Method::kRelease, encoded, first_loss);
  } catch (const ConnectionLost&) {
    throw lapsed(target_.name);
  }
}

}  // namespace libzap::region
