#pragma once

#include <functional>
#include <optional>

#include "support/failure.hpp"

namespace libzap::daemon {

using Outcome = std::optional<Failure>;  // nothing for success
using Done = std::function<void(const Outcome&)>;

Outcome outcome_of(const std::function<void()>& work);

}  // namespace libzap::daemon
