#include "test/service/daemon.hpp"

#include <arpa/inet.h>

namespace libzap::test {

INSTANTIATE_TEST_SUITE_P(Every, Regions, testing::ValuesIn(built_transports()),
                         [](const auto& each) { return each.param; });

namespace {

Words lines_after(const std::string& text, const std::string& lead) {
  Words rests;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (const std::size_t at = line.find(lead); at != std::string::npos) {
      rests.push_back(line.substr(at + lead.size()));
    }
  }
  return rests;
}

}  // namespace

void restart_in_place(Process& daemon, const std::string& outcome) {
  const std::size_t before = daemon.err().size();
  const auto since = [&] { return daemon.err().substr(before); };
  daemon.signal(SIGUSR2);
  wait_for(
      [&] {
        return since().find(kRestarted) != std::string::npos ||
               since().find("Error: ") != std::string::npos || daemon.exited();
      },
      "a restart");
  EXPECT_THAT(since(), HasSubstr(outcome));
}

Daemon::Daemon(Words addresses, const std::string& yaml) : addresses_(std::move(addresses)) {
  configure(yaml);
  if (!addresses_.empty()) {
    start();
  }
}

// A sanitizer's report, or a crash, must not pass unseen.
Daemon::~Daemon() {
  if (process_ && process_->exited()) {
    EXPECT_THAT(process_->wait(), testing::AnyOf(0, 128 + SIGKILL)) << process_->err();
  }
}

std::string Daemon::put(const std::string& name, const std::string& content) const {
  std::ofstream(path(name)) << content;
  return path(name);
}

void Daemon::configure(const std::string& yaml) const {
  for (std::size_t end = 0; (end = yaml.find(".key", end + 1)) != std::string::npos;) {
    const std::size_t begin = yaml.find_last_of(" [", end) + 1;
    const std::string name = yaml.substr(begin, end - begin) + ".key";
    if (!name.starts_with('/') && !std::filesystem::exists(path(name))) {
      chmod(put(name, region::Key::generate()).c_str(), 0600);
    }
  }
  put("zapd.yaml", yaml);
}

Words Daemon::command() const {
  Words words{"zapd", "-c", path("zapd.yaml")};
  for (const std::string& address : addresses_) {
    words.insert(words.end(), {"-x", address});
  }
  return words;
}

void Daemon::start() {
  process_ = std::make_unique<Process>(command());
  process_->await("listening on ");
  const auto bound = [&] { return lines_after(process_->err(), "listening on "); };
  wait_for([&] { return bound().size() >= addresses_.size(); }, "every listener");
  addresses_ = bound();
}

void Daemon::stop(int signal) {
  process_->signal(signal);
  EXPECT_EQ(process_->wait(), signal == SIGKILL ? 128 + SIGKILL : 0) << process_->err();
}

void Daemon::reload(const std::string& yaml, const std::string& outcome) {
  const std::size_t before = process_->err().size();
  const auto since = [&] { return process_->err().substr(before); };
  configure(yaml);
  process_->signal(SIGHUP);
  wait_for([&] { return !lines_after(since(), " configuration").empty(); }, "a reload");
  EXPECT_THAT(since(), HasSubstr(outcome));
}

Words Daemon::ctl(const Words& words, const std::string& key) const {
  return Words{"zapctl"} + words + Words{"-x", address()} +
         (key.empty() ? Words{} : Words{"--identity", key, "--key-file", path(key + ".key")});
}

RegionClient Daemon::client(const std::string& key, std::chrono::milliseconds timeout) const {
  return RegionClient(address(), {{}, key, key.empty() ? "" : path(key + ".key"), timeout});
}

std::string Daemon::stored(const std::string& region, const std::string& extension) const {
  for (const auto& entry : std::filesystem::directory_iterator(path("state"))) {
    if (entry.path().filename().string().starts_with(region + "-") &&
        entry.path().extension() == extension) {
      return entry.path();
    }
  }
  throw std::runtime_error("nothing is stored of " + region);
}

std::string Daemon::get(const std::string& target) const {
  const int port = std::stoi(process_->await("serving metrics at http://127.0.0.1:"));
  const sockaddr_in where{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  const Fd channel(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{kPatience.count(), 0};
  setsockopt(channel.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  EXPECT_EQ(connect(channel.get(), reinterpret_cast<const sockaddr*>(&where), sizeof where), 0);
  const std::string request = "GET " + target + " HTTP/1.0\r\n\r\n";
  EXPECT_EQ(send(channel.get(), request.data(), request.size(), MSG_NOSIGNAL), request.size());
  std::string response(1 << 16, 0);
  response.resize(
      std::max<ssize_t>(0, recv(channel.get(), response.data(), response.size(), MSG_WAITALL)));
  return response;
}

double Daemon::metric(const std::string& name) const {
  const std::string response = get("/metrics");
  const std::string start = "\nzapd_" + name + " ";
  return std::stod(response.substr(response.find(start)).substr(start.size()));
}

bool can_make_hosts() {
  return Process({"/bin/sh", "-c",
                  "PATH=$PATH:/usr/sbin unshare -rn ip link add near type veth peer name far"})
             .wait() == 0;
}

Words on_two_hosts(const std::string& script) {
  return {"/usr/bin/env", "unshare",      "-rnp",
          "--kill-child", "--mount-proc", source_path("test/" + script),
          build_folder()};
}

void await_state(const RegionClient& client, const std::string& name, const std::string& text,
                 const std::string& cause) {
  const auto is_so = [&] {
    const auto all = client.list();
    const auto info = std::ranges::find(all, name, &RegionInfo::name);
    return info != all.end() && info->stale_cause.empty() == cause.empty() &&
           info->stale_cause.find(cause) != std::string::npos &&
           (info->version.flags == ZAP_REGION_VERSION_STALE) != cause.empty() &&
           load_text(client.open(name, Access::kRead)) == text;
  };
  wait_for(is_so, name + " to have '" + text.substr(0, 20) + "', and the cause '" + cause + "'");
}

void expect_good_metrics(const Daemon& daemon) {
  const std::string response = daemon.get("/metrics");
  const std::string file = daemon.put("metrics", response.substr(response.find("\r\n\r\n") + 4));
  expect_success(
      in_shell("\"$@\" <" + file, {source_path("scripts/promtool"), "check", "metrics"}));
}

void expect_error(const std::function<void()>& call, zap_err_t status, const std::string& text) {
  try {
    call();
    ADD_FAILURE() << "it did not fail with: " << text;
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(text));
  }
}

}  // namespace libzap::test
