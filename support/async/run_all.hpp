#pragma once

#include <vector>

#include "support/async/task.hpp"

namespace libzap {

// Runs the tasks side by side, until all have ended. It then throws the first failure, if any.
Task<> run_all(std::vector<Task<>> tasks);

}  // namespace libzap
