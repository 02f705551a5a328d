#include "python/native/blocking.hpp"

#include <unistd.h>

namespace libzap::python {
namespace {

thread_local const Cancellation* current_cancellation = nullptr;

// While the interpreter exits, it ends any other thread that asks for the GIL, by an unwinding that
// would abort the process here. Such a thread sleeps until the exit instead.
void take_gil(PyThreadState* state) noexcept {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true) {
      pause();
    }
  }
}

}  // namespace

py::object Cancellation::run(const py::function& work) {
  const auto restore = [previous = current_cancellation](Cancellation* /*self*/) {
    current_cancellation = previous;
  };
  const std::unique_ptr<Cancellation, decltype(restore)> running(this, restore);
  current_cancellation = this;
  return work();
}

WithoutGil::WithoutGil()
    : interrupt_{[](void* self) { return static_cast<WithoutGil*>(self)->is_interrupted(); }, this},
      previous_(zap_set_interrupt(&interrupt_)),
      state_(PyEval_SaveThread()) {}

WithoutGil::~WithoutGil() {
  zap_set_interrupt(previous_);
  take_gil(state_);
}

bool WithoutGil::is_interrupted() {
  if (current_cancellation != nullptr) {
    return current_cancellation->cancelled_;
  }
  take_gil(state_);
  const bool has_raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  state_ = PyEval_SaveThread();
  return has_raised;
}

}  // namespace libzap::python
