#include "support/async/run_all.hpp"

#include "support/async/event.hpp"

namespace libzap {
namespace {

struct Progress {
  std::size_t unfinished = 0;
  std::exception_ptr failure;
  Event task_ended;
};

Detached run_one(Task<> task, Progress& progress) {
  try {
    co_await task;
  } catch (...) {
    progress.failure = progress.failure ? progress.failure : std::current_exception();
  }
  --progress.unfinished;
  progress.task_ended.notify_all();
}

}  // namespace

Task<> run_all(std::vector<Task<>> tasks) {
  Executor& executor = co_await OwnExecutor();
  Progress progress;
  std::vector<Detached> runs;  // all are made first, as nothing may throw once one has started
  runs.reserve(tasks.size());
  for (Task<>& task : tasks) {
    runs.push_back(run_one(std::move(task), progress));
  }
  progress.unfinished = runs.size();
  for (Detached& run : runs) {
    run.start(executor);
  }
  while (progress.unfinished > 0) {
    co_await progress.task_ended.wait();
  }
  if (progress.failure) {
    std::rethrow_exception(progress.failure);
  }
}

}  // namespace libzap
