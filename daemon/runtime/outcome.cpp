#include "daemon/runtime/outcome.hpp"

namespace libzap::daemon {

Outcome outcome_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return Failure(error.status(), "{}", error.what());
  } catch (const std::bad_alloc&) {
    return Failure(ZAP_ERR_RESOURCE, "out of memory");
  } catch (const std::exception& error) {
    return Failure(ZAP_ERR_RESOURCE, "{}", error.what());
  }
}

Done Join::step() const {
  ++state_->unfinished;
  return [state = state_](const Outcome& outcome) { state->finish(outcome); };
}

void Join::State::finish(const Outcome& outcome) {
  constexpr std::size_t kLongestText = 1000;
  if (outcome && !failure) {
    failure = outcome;
  } else if (outcome && failure && std::string_view(failure->what()).size() < kLongestText) {
    failure = Failure(failure->status(), "{}; {}", failure->what(), outcome->what());
  }
  if (--unfinished == 0) {
    done(failure);
  }
}

}  // namespace libzap::daemon
