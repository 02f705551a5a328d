#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, HasSubstr(from));
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST(Configuration, HowItWasSavedOrSpeltDoesNotChangeItsMeaning) {
  const std::string clean =
      "listen: [\"sock:127.0.0.1:0\"]\n"
      "state_dir: state\n"
      "limits:\n  memory: 16MiB\n"
      "auth:\n  keys:\n    viewer: viewer.key\n    boss: boss.key\n  admins: [boss]\n"
      "regions:\n"
      "  - name: naïve\n    size: 2MiB\n    persist: true\n    read: [viewer]\n";
  const auto meaning = [](const std::string& yaml) {
    Daemon daemon({}, yaml);
    daemon.start();
    daemon.client("boss").create("made", 1);
    return json{daemon.ask({"ls"}, "viewer"), daemon.ask({"status"}, "boss")["memory_limit"],
                std::filesystem::exists(daemon.path("state/lock"))};
  };
  const json expected = json::parse(R"([[{"name": "naïve", "size": 2097152, "persist": true,
                                          "versioned": false,
                                          "access": "read", "checkpoint": null,
                                          "huge_pages": false, "expire_s": null, "owner": null,
                                          "readers": ["viewer"], "writers": [], "clients": [],
                                          "members": [], "replicas": 1, "shards": 1,
                                          "read_bytes": 0, "written_bytes": 0}], 16777216, true])");
  for (const std::string& yaml : {
           clean,
           replaced(clean, "\n", "\r\n"),
           "# comment\r" + replaced(clean, "\n", "\r"),
           "\xef\xbb\xbf" + clean,
           "\xef\xbb\xbf# comment\r\n---\r\n\t\r\n" + replaced(clean, "\n", " \r\n"),
           replaced(replaced(clean, "2MiB", "2mib"), "16MiB", "16 MIB"),
           replaced(replaced(clean, "[", ""), "]", ""),
           replaced(replaced(clean, "  - ", "    "), "true", "Yes"),
       }) {
    EXPECT_EQ(meaning(yaml), expected) << yaml;
  }
}

TEST(Configuration, AFaultGetsItsFileLineAndCause) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level) {
    bomb +=
        fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", level, level - 1);
  }
  const std::vector<std::pair<std::string, std::string>> cases{
      {"collect: {from: 'sok:node1:1', region: r}", "2: from: "},
      {"collect: {from: 'sock:node1:1', region: r, offset: 0 weeks}",
       "2: offset: 'weeks' is not one of ms, s, m, h"},
      {"listne: x", "2: unknown key 'listne'"},
      {"regions:\n- name: a\n  sise: 1",
       "4: unknown key 'sise' in regions, which takes name, size"},
      {"listen: shm:localhost:0", "2: the key 'listen' is repeated; it is first on line 1"},
      {"auth:\n  keys:\n    a: a.key\n    a: a.key", "5: the key 'a' is repeated"},
      {"io:\n\tthreads: 1", "3: this line is indented with a tab"},
      {"io:\r\n  poll: busy\r\n  \tthreads: 1", "4: this line is indented with a tab"},
      {"io:\n  threads: 0", "3: threads: '0' is not a number from 1"},
      {"io: {poll: often}", "2: poll: 'often' is not one of sleep, adaptive, busy"},
      {"io:\n  cpus: [x]", "3: "},
      {"io: 3", "2: io must be a mapping"},
      {"state_dir:\n\n\nio:", "2: state_dir needs a value"},
      {"state_dir: [a, b]", "2: state_dir needs one plain value"},
      {"state_dir: \"open\nauth: {}\n", "3: illegal EOF in scalar"},
      {"state_dir: zapd.yaml/state", "2: state_dir: '"},
      {"limits: {memory: 1k}", "2: the 1 MiB of 'default' would pass"},
      {"metrics: 9464", "2: metrics: '9464' is not of the form HOST:PORT"},
      {"checkpoint_interval: 5", "2: checkpoint_interval: "},
      {"regions: {name: a, size: 1 parsec}", "2: size: "},
      {"regions: {name: a, size: -1}", "2: size: "},
      {"regions: {name: a}", "2: this region needs a size"},
      {R"(regions: {name: "a\nb", size: 1})", "2: name: a region's name has a control character"},
      {"regions: {name: a, size: 1, persist: maybe}", "2: persist: 'maybe' is not one of"},
      {"regions: {name: a, size: 1, persist: true}", "2: 'a' can persist only if there is"},
      {"regions:\n- {name: a, size: 1}\n- {name: a, size: 2}", "4: the region 'a' is repeated"},
      {"limits: {memory: 2M}\nregions: {name: a, size: 2M}", "3: the 2 MiB of 'a' would pass"},
      {"auth: {keys: {a: absent}}", "2: a: cannot open"},
      {"auth: {keys: {anonymous: a.key}}", "2: anonymous: no key can be named"},
      {"regions: {name: default, size: 1, versioned: true}", "2: 'default' cannot be versioned"},
      {"limits: {memory: 4M}\nregions: {name: a, size: 2M, versioned: on}", "3: the 4 MiB of 'a'"},
      {"publish: {read: a}", "2: this entry needs a name"},
      {"collect: {region: a}", "2: this entry needs 'from'"},
      {"collect: {from: node1, region: a}", "2: from: malformed address"},
      {"collect: {from: 'shm:/a', region: '*', as: b}", "2: 'as' needs one *"},
      {"collect: {from: 'shm:/a', region: a, identity: b}", "2: an identity and its key_file"},
      {"collect:\n- {from: 'shm:/a', region: a}\n- {from: 'shm:/b', region: a}",
       "4: 'a' is already"},
      {"tls: {cert: absent.pem}", "2: cert: cannot open"},
      {"---\nauth:", "2: the first document ends here"},
      {"io: &a [*a]", "2: an alias cannot stand inside"},
      {"io: " + std::string(5000, '['), "2: this is nested more deeply"},
      {bomb, "10: with its aliases written out"},
  };
  const Daemon place;
  for (const auto& [yaml, cause] : cases) {
    place.configure("listen: sock:127.0.0.1:0\n" + yaml);
    expect_failure(place.command(), 2, place.path("zapd.yaml") + ":" + cause);
  }
}

TEST(Configuration, CheckJudgesAddressesAndChangesNothing) {
  const Daemon place;
  const Words check = place.command() + Words{"--check"};
  for (const auto& [address, cause] : std::map<std::string, std::string>{
           {"sock:20000", "listen: malformed address"},
           {"pigeon:localhost:1", "unknown transport 'pigeon'"},
           {"sock:127.0.0.1:1,colour=red", "cannot listen on sock:127.0.0.1:1,colour=red"},
           {"shm:/run/zapd/socket,mode=999", "cannot listen on shm:/run/zapd/socket,mode=999"},
           {"tls:127.0.0.1:1", "cannot listen on tls:127.0.0.1:1"}}) {
    place.configure("listen:\n- shm:localhost:0\n- " + address);
    expect_failure(check, 2, "zapd.yaml:3: " + cause);
  }
  place.configure("listen:\n- shm:localhost:1\n- shm:localhost:1");
  expect_failure(check, 2, "zapd.yaml:3: listen: shm:localhost:1 is repeated");
  const Listener busy("sock:127.0.0.1:0");
  place.configure("state_dir: state\nlisten: " + busy.address());
  expect_success(check);
  EXPECT_FALSE(std::filesystem::exists(place.path("state")));
  place.configure("");
  expect_failure(check, 2, "give an address");
  place.configure(std::string(5 * kMiB, '#'));
  expect_failure(check, 2, "over the limit of 4 MiB");
  expect_failure({"zapd", "-c", place.path("absent")}, 2, "No such file");
}

TEST(Configuration, TheSampleIsGoodAndSoIsAllThatItCommentsOut) {
  const Certificates certificates;
  const Daemon place;
  std::string sample = replaced(slurp(source_path("etc/zapd.yaml")), "/var/lib/zapd", "state");
  place.configure(sample);
  expect_success(place.command() + Words{"--check"});

  for (const char* key :
       {" ", "spaces", "regions", "publish", "collect", "cluster", "tls", "io", "limits"}) {
    sample = replaced(sample, std::string("\n#") + key + (*key == ' ' ? " " : ":"),
                      std::string("\n") + key + (*key == ' ' ? " " : ":"));
  }
  for (const auto& [from, to] :
       std::map<std::string, std::string>{{"server.", certificates.file("server.")},
                                          {"clients.pem", certificates.file("ca.pem")},
                                          {"etcd-ca.", certificates.file("ca.")},
                                          {"etcd-client.", certificates.file("client.")},
                                          {"crl.pem", certificates.file("crl.pem")},
                                          {"[2, 3]", std::to_string(sched_getcpu())},
                                          {"  device:", "#"},  // these two need an adapter
                                          {"  - \"rdma", "#"},
                                          {"*:", "127.0.0.1:"}}) {
    sample = replaced(sample, from, to);
  }
  place.configure(sample);
  expect_success(place.command() + Words{"--check"});
}

TEST_P(Regions, TheConfigurationSelectsTheRdmaDevice) {
  const Daemon place({}, "rdma: {device: 'absent0'}\nlisten: '" + any_port() + "'");
  const Words check = place.command() + Words{"--check"};
  if (GetParam() == "rdma") {
    expect_failure(place.command(), 2, "absent0");
  } else {
    expect_success(check);
  }
}

}  // namespace
}  // namespace libzap::test
