// Calls that let other Python threads run, and that a signal or a cancellation interrupts.
#pragma once

#include <pybind11/pybind11.h>
#include <zap/region.h>

#include <atomic>
#include <optional>

#include "support/immovable.hpp"

namespace libzap::python {

namespace py = pybind11;

// Interrupts the blocking calls that another thread makes within run().
class Cancellation {
 public:
  void cancel() { cancelled_ = true; }
  py::object run(const py::function& work);

 private:
  friend class WithoutGil;

  std::atomic<bool> cancelled_ = false;
};

// Releases the GIL for its lifetime, and meanwhile is this thread's zap_interrupt.
class WithoutGil : Immovable {
 public:
  WithoutGil();
  ~WithoutGil();

  // Runs Python's signal handlers. If one raises, its exception is left pending.
  bool is_interrupted();

 private:
  const zap_interrupt interrupt_;
  const zap_interrupt* const previous_;
  PyThreadState* state_;
};

// `work` must not touch a Python object. It may take the WithoutGil. An exception of a signal's
// handler counts for more than any outcome of the work.
template <typename Work>
void blocking(const Work& work) {
  std::exception_ptr failure;
  {
    WithoutGil released;  // NOLINT(misc-const-correctness): only some work changes it
    try {
      if constexpr (std::invocable<Work>) {
        work();
      } else {
        work(released);
      }
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  }
  if (PyErr_Occurred() != nullptr) {
    throw py::error_already_set();
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

// The same, for work that returns something.
template <typename Work>
auto result_of(const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  blocking([&] { result.emplace(work()); });
  return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace libzap::python
