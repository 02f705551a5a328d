#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "support/failure.hpp"

namespace libzap::daemon {

using Outcome = std::optional<Failure>;  // nothing for success
using Done = std::function<void(const Outcome&)>;

Outcome outcome_of(const std::function<void()>& work);

// Waits for several steps on the main thread, and then reports their failures as one.
class Join {
 public:
  explicit Join(Done done) : state_(std::make_shared<State>(State{std::move(done)})) {}

  // The callback of one more step.
  [[nodiscard]] Done step() const;

  // There are no more steps.
  void close() const { state_->finish({}); }

 private:
  struct State {
    void finish(const Outcome& outcome);

    Done done;
    std::size_t unfinished = 1;
    Outcome failure{};
  };

  std::shared_ptr<State> state_;
};

}  // namespace libzap::daemon
