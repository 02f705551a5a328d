// The calls of zap_group_new(3).
#include "libzap/api/arguments.hpp"

using namespace libzap;

namespace {

Group& passive_group(zap_group_t group) {
  if (!zap_group_is_passive(group)) {
    throw Failure(ZAP_ERR_PARAMETER, "only a passive group needs a caller to make its progress");
  }
  return *static_cast<Group*>(group);
}

template <typename Wait>
zap_err_t waited(const Wait& wait) {
  bool done = false;
  const zap_err_t status = guarded([&] { done = wait(); });
  return status != ZAP_ERR_OK || done ? status : set_error(ZAP_ERR_TIMEOUT, "the wait timed out");
}

}  // namespace

zap_err_t zap_group_new(zap_group_t* out, const zap_group_options* options) {
  return guarded([&] {
    *required(out, "the place for the group") = nullptr;
    *out = &Group::make(checked_options(options));
  });
}

zap_err_t zap_group_free(zap_group_t group) {
  return group == nullptr ? ZAP_ERR_OK : guarded([&] { static_cast<Group*>(group)->shut_down(); });
}

bool zap_group_is_passive(zap_group_t group) {
  return group != nullptr && static_cast<Group*>(group)->passive();
}

bool zap_group_is_current(zap_group_t group) {
  return IoThread::inside(static_cast<Group*>(group));
}

zap_err_t zap_group_progress(zap_group_t group, int timeout_ms) {
  return waited([&] { return passive_group(group).progress(deadline_after(timeout_ms)); });
}

zap_err_t zap_group_wait(zap_group_t group, bool (*done)(void*), void* context, int timeout_ms) {
  return waited([&] {
    required(done, "the function that says when it is done");
    return passive_group(group).drive_until([&] { return done(context); },
                                            deadline_after(timeout_ms));
  });
}

void zap_group_wake(zap_group_t group) {
  if (group != nullptr) {
    static_cast<Group*>(group)->wake();
  }
}

int zap_group_fd(zap_group_t group) {
  return zap_group_is_passive(group) ? static_cast<Group*>(group)->loop().descriptor() : -1;
}
