#pragma once

#include <functional>
#include <optional>

#include "support/async/task.hpp"
#include "support/failure.hpp"

namespace libzap::daemon {

// A failure, or nothing for success.
using Outcome = std::optional<Failure>;

// The exception that is being handled.
Failure current_failure();

// These two return the work's failure, in place of throwing it.
Outcome outcome_of(const std::function<void()>& work);
Task<Outcome> outcome_of(Task<> work);

void throw_if(const Outcome& outcome);

}  // namespace libzap::daemon
