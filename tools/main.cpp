// This file parses zapctl's command line. Other files carry the commands out.
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "cli/address.hpp"
#include "cli/command_line.hpp"
#include "cli/connect.hpp"
#include "cli/local_daemon.hpp"
#include "cli/program.hpp"
#include "support/units.hpp"
#include "tools/bench/bench.hpp"
#include "tools/doctor.hpp"
#include "tools/info.hpp"
#include "tools/regions.hpp"
#include "tools/suggestion.hpp"

namespace libzap {
namespace {

// Returns `given`, or the environment variable if `given` is empty. CLI11's envname() is no use
// here. It also applies to the commands that were not chosen, and because the commands share their
// variables, it would override the command line.
std::string or_environment(const std::string& given, const char* name) {
  const char* value = secure_getenv(name);
  return given.empty() && value != nullptr ? value : given;
}

// The options that every command takes.
struct CommonOptions {
  std::vector<std::string> written_addresses;
  cli::Waiting waiting;
  bool json = false;

  void add_to(CLI::App& command) {
    CLI::Option& option = *cli::add_addresses(command, written_addresses);
    option.description(option.get_description() + " (default: ZAP_ADDR)");
    cli::add_waiting(command, waiting);
    command.add_flag("--json", json, "Print the result as JSON");
  }

  [[nodiscard]] std::vector<cli::Address> any_addresses() const {
    const std::string fallback = or_environment("", "ZAP_ADDR");
    return cli::parse_addresses(
        written_addresses.empty() && !fallback.empty() ? std::vector{fallback} : written_addresses);
  }

  [[nodiscard]] std::vector<cli::Address> addresses() const {
    std::vector<cli::Address> all = any_addresses();
    if (all.empty()) {
      throw cli::Fatal(cli::Exit::kUsage,
                       "give an address, such as -x sock:localhost:20000, or set ZAP_ADDR");
    }
    return all;
  }

  // For a client of zapd, which without an address looks for one on this host.
  [[nodiscard]] std::vector<std::string> daemon_addresses() const {
    std::vector<std::string> texts;
    for (const cli::Address& address : any_addresses()) {
      texts.push_back(address.text);
    }
    return texts.empty() ? cli::find_local_daemon() : texts;
  }
};

std::array<CLI::Option*, 2> add_key(CLI::App& command, cli::ConnectOptions& daemon) {
  return {command.add_option("--identity", daemon.identity, "A key's name (default: ZAP_IDENTITY)")
              ->type_name("NAME"),
          command.add_option("--key-file", daemon.key_file, "That key (default: ZAP_KEY_FILE)")
              ->type_name("FILE")};
}

// Takes from the environment what the command line has not said about the key.
void apply_key_defaults(cli::ConnectOptions& daemon) {
  daemon.identity = or_environment(daemon.identity, "ZAP_IDENTITY");
  daemon.key_file = or_environment(daemon.key_file, "ZAP_KEY_FILE");
}

void add_bench(CLI::App& app, CommonOptions& common) {
  constexpr std::uint64_t kMaxConnections = 1'000'000;
  static constexpr double kMaxSeconds = 86'400;
  auto options = std::make_shared<bench::Options>();
  auto& command = *app.add_subcommand("bench", "Measure a transport, checking the data it moves");
  common.add_to(command);
  auto* listen =
      command.add_flag("--listen")->description("Be the server, until SIGINT or SIGTERM");
  auto* open = command.add_flag("--open")->description("As the server, let everyone in");
  open->needs(listen);
  auto* seconds = command.add_option("--seconds", options->seconds, "How long to run (default: 3)");
  for (CLI::Option* option : {
           command
               .add_option("--op", options->op,
                           "What to do (default: read); a send or a call is echoed")
               ->type_name("OP")
               ->check(CLI::IsMember({"read", "write", "send", "rpc", "fetch-add"})),
           cli::add_size(command, "--size", options->workload.size,
                         "Of one operation (default: 64)"),
           cli::add_count(command, "--window", options->workload.window,
                          bench::Workload::kMaxWindow,
                          "Operations under way on each connection (default: 1)"),
           cli::add_count(command, "--connections", options->connections, kMaxConnections,
                          "How many to open (default: 1)"),
           seconds->type_name("S"),
           command.add_flag("--check-all", options->check_all,
                            "Check every byte of every operation"),
           cli::add_count(command, "--count", options->count, UINT64_MAX,
                          "Stop after this many operations on each connection")
               ->excludes(seconds),
           command
               .add_option("--region", options->region,
                           "Read or write a new region of this name in a zapd, and remove it")
               ->type_name("NAME")
               ->excludes("--connections"),
       }) {
    option->excludes(listen);
  }
  for (CLI::Option* option : add_key(command, options->daemon)) {
    option->needs("--region");
  }
  cli::add_count(command, "--batch", options->batch, ZAP_MAX_ASYNC_RANGES,
                 "Ranges of --size in each call on the region (default: 1)")
      ->needs("--region");
  listen->excludes("--json");
  command.callback([&common, options, listen, open, &command] {
    if (options->op == "fetch-add" && command.count("--size") > 0 &&
        options->workload.size != sizeof(std::uint64_t)) {
      throw cli::Fatal(cli::Exit::kUsage, "a fetch-add has 8 bytes; leave out --size");
    }
    if (!std::isgreater(options->seconds, 0) || options->seconds > kMaxSeconds) {
      throw cli::Fatal(cli::Exit::kUsage, "--seconds must be above 0, and at most {}", kMaxSeconds);
    }
    if (command.count("--region") > 0 &&
        (options->region.empty() || (options->op != "read" && options->op != "write"))) {
      throw cli::Fatal(cli::Exit::kUsage, "--region needs a name, and --op read or write");
    }
    const auto timeout = common.waiting.apply();
    options->json = common.json;
    apply_key_defaults(options->daemon);
    if (listen->count() > 0) {
      bench::listen(common.addresses(), open->count() > 0);
    } else {
      if (!options->region.empty()) {
        common.written_addresses = common.daemon_addresses();
      }
      bench::measure(common.addresses(), *options, timeout);
    }
  });
}

void add_info(CLI::App& app, CommonOptions& common) {
  auto& command = *app.add_subcommand(
      "info", "List the plugins, libfabric's providers, and the RDMA ports and GIDs");
  command.add_flag("--json", common.json, "Print the result as JSON");
  command.callback([&common] { tools::info(common.json); });
}

void add_doctor(CLI::App& app, CommonOptions& common) {
  auto& command = *app.add_subcommand(
      "doctor", "Say what is wrong on this host, or on the way to a server, and how to mend it");
  common.add_to(command);
  const auto options = std::make_shared<tools::DoctorOptions>();
  add_key(command, options->daemon);
  command.add_flag("--thorough", options->thorough,
                   "Try every operation, a quiet spell and a new connection");
  command.callback([&common, options] {
    apply_key_defaults(options->daemon);
    options->json = common.json;
    options->timeout = common.waiting.apply();
    if (options->thorough) {
      options->peer_timeout = cli::Waiting::peer_timeout();
    }
    tools::doctor(options->thorough ? common.addresses() : common.any_addresses(), *options);
  });
}

// Parses a decimal number, or a hexadecimal one after 0x. A negative number counts down from 2^64.
std::uint64_t parse_word(const std::string& text) {
  std::string_view digits = text;
  const bool negative = digits.starts_with('-');
  digits.remove_prefix(negative ? 1 : 0);
  const bool hex = digits.starts_with("0x") || digits.starts_with("0X");
  digits.remove_prefix(hex ? 2 : 0);
  std::uint64_t word = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), word, hex ? 16 : 10);
  if (error != std::errc() || end != digits.end() || (negative && word > std::uint64_t{1} << 63)) {
    throw cli::Fatal(cli::Exit::kUsage, "'{}' is not a 64-bit number", text);
  }
  return negative ? ~word + 1 : word;
}

// Adds the commands that are clients of zapd to the command line, and holds their arguments. run()
// owns it, on the main thread.
class RegionCommands {
 public:
  RegionCommands(CLI::App& app, CommonOptions& common) : app_(app), common_(common) {
    CLI::App& list = add("ls", "List the regions", tools::list_regions);
    list.add_flag("--names", args_.names_only, "Print only their names")->excludes("--json");
    add_on_region("stat", "Describe a region", tools::stat_region);
    add("status", "Show the daemon's listeners, clients and rates", tools::show_status);
    add_create();
    CLI::App& remove = add("rm", "Remove a region, and its checkpoint", tools::remove_region);
    remove.add_option("REGION", args_.region, "Its name");
    remove.add_option("--match", args_.pattern, "Remove all that match, where * is any text")
        ->type_name("PATTERN");
    add_transfers();
    add_atomic();
    CLI::App& sync = add("sync", "Checkpoint a region now", tools::sync_region);
    sync.add_option("REGION", args_.region, "Its name");
    sync.add_flag("--all", args_.all, "Every persistent region that you may write");
    add_versions();
    add_changes();
    add_backups();
    add_members();

    CLI::App& keygen = *app.add_subcommand("keygen", "Make a new key, in a file of mode 0600");
    keygen.add_option("FILE", args_.file, "It must not exist yet")->required();
    keygen.add_flag("--json", common.json, "Print the result as JSON");
    keygen.callback([this] { tools::generate_key(args_.file, common_.json); });
  }

 private:
  using Action = void (*)(const tools::Arguments&);

  CLI::App& add(const char* name, const char* description, Action action) {
    CLI::App& command = *app_.add_subcommand(name, description);
    common_.add_to(command);
    add_key(command, args_.daemon);
    command.callback([this, action] {
      std::ignore = common_.waiting.apply();
      args_.daemon.addresses = common_.daemon_addresses();
      if (args_.daemon.addresses.empty() && action != tools::publish_files) {
        throw cli::Fatal(cli::Exit::kUsage,
                         "no daemon runs here, so give an address, such as -x sock:node8:20000, or "
                         "set ZAP_ADDR");
      }
      apply_key_defaults(args_.daemon);
      args_.json = common_.json;
      action(args_);
    });
    return command;
  }

  CLI::App& add_on_region(const char* name, const char* description, Action action) {
    CLI::App& command = add(name, description, action);
    command.add_option("REGION", args_.region, "Its name")->required();
    return command;
  }

  CLI::Option* add_offset(CLI::App& command) {
    return cli::add_size(command, "--offset", args_.offset, "Where in the region", true)
        ->each([this](const std::string& /*text*/) { args_.has_offset = true; });
  }

  void add_create() {
    CLI::App& command = add_on_region("create", "Make a region of zeros", tools::create_region);
    cli::add_size(command, "--size", args_.size, "Such as 4096 or 1GiB")->required();
    command.add_flag("--versioned", args_.versioned, "Have it hold one whole value at a time");
    command.add_flag("--persist", args_.persist, "Keep it across restarts");
    command.add_option("--expire")
        ->description("Remove it once it has gone unused for this long")
        ->type_name("DURATION")
        ->each([this](const std::string& text) { args_.expire = parse_lifetime(text); });
    cli::add_count(command, "--replicas", args_.replicas, UINT32_MAX,
                   "Keep a versioned region on this many members of a cluster");
    cli::add_count(command, "--shards", args_.shards, UINT32_MAX,
                   "Spread a raw region over this many members of a cluster");
    add_rights(command);
  }

  void add_members() {
    add("members", "List the daemons of a cluster", tools::list_members);
    CLI::App& drain = add("drain", "Move all regions off a member", tools::drain_member);
    drain.add_option("MEMBER", args_.member, "As zapctl members lists it")->required();
    drain.add_flag("--undo", args_.undo, "Let it have regions again");
  }

  void add_rights(CLI::App& command) {
    for (CLI::Option* option :
         {command.add_option("--read", args_.readers, "Who may read it, besides the admins"),
          command.add_option("--write", args_.writers, "Who may write and read it")}) {
      option->type_name("IDENTITY")->allow_extra_args(false);
    }
  }

  void add_changes() {
    CLI::App& resize = add_on_region("resize", "Change a region's size", tools::resize_region);
    cli::add_size(resize, "--size", args_.size, "Such as 4096 or 1GiB")->required();
    add_on_region("rename", "Give a region another name", tools::rename_region)
        .add_option("NEW", args_.new_name, "A name that is free")
        ->required();
    add_on_region("copy", "Make a new region with the same content", tools::copy_region)
        .add_option("NEW", args_.new_name, "A name that is free")
        ->required();
    add_rights(add_on_region("grant", "Let more identities use a region", tools::grant_rights));
    add_on_region("revoke", "Take an identity's rights to a region away", tools::revoke_rights)
        .add_option("IDENTITY", args_.identity, "As zapctl stat lists it")
        ->required();
  }

  void add_backups() {
    add_on_region("backup", "Write a region and its rights to a file", tools::back_up_region)
        .add_option("FILE", args_.file, "It is replaced whole, or not at all")
        ->required();
    CLI::App& restore = add("restore", "Make a region from a backup", tools::restore_region);
    restore.add_option("FILE", args_.file, "A backup, or a copy of a checkpoint")->required();
    restore.add_option("--as", args_.new_name, "The region's name (default: the one that it had)")
        ->type_name("REGION");
  }

  void add_transfers() {
    CLI::App& write = add_on_region("write", "Copy a file into a region", tools::write_region);
    write.add_option("FILE", args_.file, "What to write (default: standard input)");
    add_offset(write);
    cli::add_size(write, "--length", args_.length,
                  "Write nothing unless the input has exactly this many bytes", true);
    write.add_option("--if-generation")
        ->description("Only if a versioned region is still at this one")
        ->type_name("N")
        ->each([this](const std::string& text) {
          args_.if_generation = parse_number(text);
          if (args_.if_generation.value_or(UINT64_MAX) == UINT64_MAX) {
            throw cli::Fatal(cli::Exit::kUsage, "--if-generation: '{}' is no generation", text);
          }
        });
    write.add_flag("--sync", args_.sync, "Return once it is on the daemon's disk");

    CLI::App& read = add_on_region("read", "Copy a region into a file", tools::read_region);
    read.add_option("-o,--output", args_.file, "Where to (default: standard output)")
        ->type_name("FILE");
    add_offset(read);
    cli::add_size(read, "--length", args_.length, "How much (default: all the rest)", true);
    read.add_flag("--hex", args_.hex, "Print a hex dump, even of text")
        ->excludes("--json")
        ->excludes("--output");

    CLI::App& verify =
        add_on_region("verify", "Compare a region with a file", tools::verify_region);
    verify.add_option("FILE", args_.file, "What the region should begin with")->required();
    add_offset(verify);
  }

  void add_versions() {
    CLI::App& watch =
        add_on_region("watch", "Print a line for each new version", tools::watch_region);
    cli::add_count(watch, "--count", args_.count, UINT64_MAX, "Stop after this many");
    add_on_region("pull", "Have the daemon collect a region now", tools::pull_region);

    CLI::App& publish = add_on_region(
        "publish", "Keep the content of files where the daemon collects it", tools::publish_files);
    publish.remove_option(publish.get_option("--json"));
    publish.add_option("FILE", args_.file, "It is read again and again")->required();
    publish.add_option("MORE", args_.more_files, "Further pairs of a region and a file");
    cli::add_size(publish, "--size", args_.size, "The room for each (default: as it needs)");
    publish.add_option("--every")
        ->description("How often to read it (default: 1s)")
        ->type_name("DURATION")
        ->each([this](const std::string& text) { args_.every = parse_duration(text); });
  }

  void add_atomic() {
    CLI::App& command = add_on_region(
        "atomic", "Change a 64-bit word, and print its previous value", tools::change_word);
    add_offset(command)->required();
    const auto store = [this](const std::string& text) {
      args_.operands.push_back(parse_word(text));
    };
    CLI::App& change = *command.add_option_group("The change")->require_option(1);
    change.add_option("--add")->description("Add V")->type_name("V")->each(store);
    change.add_option("--cas")
        ->description("Store NEW if the word is OLD")
        ->type_name("OLD NEW")
        ->type_size(2)
        ->each(store);
  }

  CLI::App& app_;
  CommonOptions& common_;
  tools::Arguments args_;
};

// Throws Fatal unless `typed` is a command.
CLI::App& command_named(CLI::App& app, const std::string& typed) {
  std::vector<std::string> names;
  for (CLI::App* command : app.get_subcommands(nullptr)) {
    if (names.emplace_back(command->get_name()) == typed) {
      return *command;
    }
  }
  const std::string meant = tools::suggest_command(typed, names);
  throw cli::Fatal(cli::Exit::kUsage, "'{}' is not a command; {}", typed,
                   meant.empty() ? "see zapctl help" : fmt::format("did you mean '{}'?", meant));
}

void add_help(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("help", "List the commands, or describe one");
  const auto topic = std::make_shared<std::string>();
  command.add_option("COMMAND", *topic, "The one to describe");
  command.callback([&app, topic] {
    const CLI::App& described = topic->empty() ? app : command_named(app, *topic);
    std::string text = CLI::Formatter().make_help(
        &described, topic->empty() ? "zapctl" : "zapctl " + *topic, CLI::AppFormatMode::Normal);
    text.pop_back();
    cli::print_result(text);
  });
}

void run(int argc, char** argv) {
  CommonOptions common;
  CLI::App app("The command line of zap.", "zapctl");
  app.require_subcommand(0, 1);
  const auto region_commands = std::make_unique<RegionCommands>(app, common);
  add_bench(app, common);
  add_doctor(app, common);
  add_info(app, common);
  add_help(app);
  if (const std::string first = argc > 1 ? argv[1] : "--help"; !first.starts_with('-')) {
    command_named(app, first);
  } else if (argc > 2 && app.get_option_no_throw(first) == nullptr) {
    throw cli::Fatal(cli::Exit::kUsage, "put the command before '{}'; see zapctl --help", first);
  }
  if (cli::parse(app, argc, argv) && app.get_subcommands().empty()) {
    throw cli::Fatal(cli::Exit::kUsage, "give a command; see zapctl --help");
  }
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) {
  return libzap::cli::run_program([&] { libzap::run(argc, argv); });
}
