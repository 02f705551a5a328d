#include "test/harness/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "test/harness/build.hpp"
#include "test/harness/peer.hpp"

namespace libzap::test {
namespace {

Fd capture() {
  Fd file(memfd_create("output", MFD_CLOEXEC));
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string content_of(const Fd& file) {
  std::string text(1 << 16, 0);
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace

Process::Process(std::vector<std::string> command) : out_(capture()), err_(capture()) {
  command.front() = program_path(command.front());
  if (access(command.front().c_str(), X_OK) != 0) {
    throw std::runtime_error("cannot run " + command.front());
  }
  command.insert(command.begin(), {"setpriv", "--pdeathsig", "KILL"});
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err_.get(), STDERR_FILENO);
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error("cannot run " + command.front());
  }
}

Process::~Process() {
  if (status_ < 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
}

std::string Process::out() const { return content_of(out_); }

std::string Process::err() const { return content_of(err_); }

std::string Process::await(const std::string& text) {
  try {
    wait_for([&] { return exited() || err().find(text) != std::string::npos; }, "'" + text + "'");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() + ("; it has said: " + err()));
  }
  const std::string all = err();
  if (all.find(text) == std::string::npos) {
    throw std::runtime_error("it exited without saying '" + text + "': " + all);
  }
  const auto start = all.find(text) + text.size();
  return all.substr(start, all.find('\n', start) - start);
}

std::size_t Process::resident_bytes() const {
  std::size_t pages = 0;
  std::ifstream("/proc/" + std::to_string(pid_) + "/statm") >> pages >> pages;
  return pages * getpagesize();
}

std::size_t Process::shared_bytes() const {
  std::size_t pages = 0;
  std::ifstream("/proc/" + std::to_string(pid_) + "/statm") >> pages >> pages >> pages;
  return pages * getpagesize();
}

std::size_t Process::private_bytes() const {
  std::size_t resident = 0;
  std::size_t shared = 0;
  std::ifstream("/proc/" + std::to_string(pid_) + "/statm") >> resident >> resident >> shared;
  return (resident - shared) * getpagesize();
}

std::chrono::milliseconds Process::cpu_time() const {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    throw std::runtime_error("the process has gone: " + err());
  }
  return std::chrono::milliseconds(used.tv_sec * 1000 + used.tv_nsec / 1'000'000);
}

void Process::signal(int number) const { kill(pid_, number); }

void Process::pause() const {
  signal(SIGSTOP);
  siginfo_t stopped{};
  waitid(P_PID, pid_, &stopped, WSTOPPED);
}

bool Process::exited() {
  if (int status = 0; status_ < 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_ >= 0;
}

// Some move gigabytes, which takes minutes on a busy machine.
int Process::wait() {
  wait_for([&] { return exited(); }, "a process to exit", 5 * kPatience);
  return status_;
}

}  // namespace libzap::test
