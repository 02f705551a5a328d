#include "daemon/handover/successor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#include <csignal>

#include "support/immovable.hpp"
#include "support/time.hpp"

namespace libzap::daemon {
namespace {

using Texts = std::vector<std::string>;

std::vector<char*> pointers_to(Texts& texts) {
  std::vector<char*> list(texts.size() + 1);
  std::ranges::transform(texts, list.begin(), [](std::string& text) { return text.data(); });
  return list;
}

void change_mask(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR2}) {
    sigaddset(&signals, signal);
  }
  pthread_sigmask(how, &signals, nullptr);
}

// A child process, which is killed if it outlives this object.
class Child : Immovable {
 public:
  // Of this process's descriptors it gets only `kept`. What it prints goes to `output`.
  Child(const std::string& program, Texts words, Texts environment, int kept, const Fd& output) {
    const std::vector<char*> argv = pointers_to(words);
    const std::vector<char*> envp = pointers_to(environment);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, kept, kept);
    const int error =
        posix_spawn(&pid_, program.c_str(), &actions, nullptr, argv.data(), envp.data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
      throw path_failure("cannot run", program, error);
    }
  }

  ~Child() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_ = -1;
};

// Returns the last of what comes before the end.
std::string read_output(const Fd& pipe, const std::atomic<bool>& give_up) {
  constexpr std::chrono::minutes kPatience{5};  // it may verify checkpoints that it is to load
  constexpr int kPollMs = 50;
  const Time deadline = Clock::now() + kPatience;
  std::string output;
  while (!give_up && Clock::now() < deadline) {
    if (pollfd ready{pipe.get(), POLLIN, 0}; poll(&ready, 1, kPollMs) > 0) {
      std::array<char, 4 * kKiB> piece{};
      const ssize_t size = read(pipe.get(), piece.data(), piece.size());
      if (size <= 0) {
        return output;
      }
      output.erase(0, output.size() - std::min(output.size(), piece.size()));
      output.append(piece.data(), static_cast<std::size_t>(size));
    }
  }
  throw Failure(ZAP_ERR_TIMEOUT, "the check of the new program was given up before its end");
}

std::string last_line_of(std::string text) {
  text.erase(text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1);
}

}  // namespace

Invocation own_invocation(int argc, char** argv) {
  std::error_code no_folder;
  Invocation own{std::filesystem::absolute(pointer_to<char>(getauxval(AT_EXECFN)), no_folder),
                 {argv, argv + argc},
                 {}};
  for (char* const* variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with(kHandoverVariable)) {
      own.environment.emplace_back(*variable);
    }
  }
  return own;
}

Successor::Successor(const Invocation& invocation) : invocation_(invocation), stamp_(stamp()) {}

std::string Successor::stamp() const {
  struct stat file{};
  if (stat(invocation_.program.c_str(), &file) != 0) {
    throw path_failure("cannot run", invocation_.program);
  }
  return fmt::format("{} {} {}.{}", file.st_dev, file.st_ino, file.st_ctim.tv_sec,
                     file.st_ctim.tv_nsec);
}

void Successor::check_unchanged() const {
  if (stamp() != stamp_) {
    throw Failure(ZAP_ERR_BUSY, "'{}' has changed since it was checked; send SIGUSR2 again",
                  invocation_.program);
  }
}

Texts Successor::environment(const HandoverWriter& handover) const {
  Texts all = invocation_.environment;
  all.push_back(fmt::format("{}={}", kHandoverVariable, handover.file().fd()));
  return all;
}

void Successor::check(const HandoverWriter& rehearsal, const std::atomic<bool>& give_up) const {
  constexpr std::string_view kError = "Error: ";
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw system_failure("cannot check the new program");
  }
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  Texts words = invocation_.words;
  words.emplace_back("--check");
  const Child child(invocation_.program, words, environment(rehearsal), rehearsal.file().fd(),
                    writing);
  writing.reset();
  const std::string verdict = last_line_of(read_output(reading, give_up));
  if (verdict.starts_with(kError) && !verdict.ends_with("--help")) {
    throw Failure(ZAP_ERR_PARAMETER, "{}", verdict.substr(kError.size()));
  }
  if (verdict != kReadyToTakeOver) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "'{}' is not a zapd that can take over; it said {}",
                  invocation_.program, verdict.empty() ? "nothing" : "'" + verdict + "'");
  }
}

void Successor::execute(const HandoverWriter& handover) const {
  Texts words = invocation_.words;
  Texts variables = environment(handover);
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(variables);
  const auto set_flags = [&](int flags) {
    fcntl(handover.file().fd(), F_SETFD, flags);
    for (const int descriptor : handover.descriptors()) {
      fcntl(descriptor, F_SETFD, flags);
    }
  };
  set_flags(0);
  execve(invocation_.program.c_str(), argv.data(), envp.data());
  const int error = errno;
  set_flags(FD_CLOEXEC);
  throw path_failure("cannot run", invocation_.program, error);
}

void Successor::block_signals() { change_mask(SIG_BLOCK); }

void Successor::resume_signals() { change_mask(SIG_UNBLOCK); }

}  // namespace libzap::daemon
