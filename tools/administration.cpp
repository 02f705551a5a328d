// The commands that make, change and remove regions. Each is silent without --json.
#include "cli/program.hpp"
#include "tools/output.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {
namespace {

RegionClient connect(const Arguments& args) { return cli::connect_to_daemon(args.daemon); }

void confirm(const Arguments& args, const std::string& region, const char* action) {
  if (args.json) {
    print_json({{"region", region}, {action, true}});
  }
}

void confirm_count(const Arguments& args, const char* action, std::uint64_t count) {
  if (args.json) {
    print_json({{action, count}});
  }
}

void require_either(const Arguments& args, bool has_option, const char* option) {
  if (args.region.empty() != has_option) {
    throw cli::Fatal(cli::Exit::kUsage, "give either a REGION or {}; see zapctl --help", option);
  }
}

void require_file(const Arguments& args) {
  if (args.file == "-") {
    throw cli::Fatal(cli::Exit::kUsage, "a backup is a regular file, so give its path");
  }
}

}  // namespace

void create_region(const Arguments& args) {
  connect(args).create(args.region, args.size,
                       {args.persist, args.readers, args.writers, args.versioned, args.expire,
                        args.replicas, args.shards});
  confirm(args, args.region, "created");
}

void remove_region(const Arguments& args) {
  require_either(args, args.pattern.has_value(), "--match");
  if (args.pattern) {
    const std::uint64_t count = connect(args).remove_matching(*args.pattern);
    if (count == 0) {
      cli::say("Warning", fmt::format("no region that can be removed matches '{}'", *args.pattern));
    }
    confirm_count(args, "removed", count);
    return;
  }
  connect(args).remove(args.region);
  confirm(args, args.region, "removed");
}

void sync_region(const Arguments& args) {
  require_either(args, args.all, "--all");
  if (args.all) {
    confirm_count(args, "synced", connect(args).sync_all());
    return;
  }
  connect(args).open(args.region).sync();
  confirm(args, args.region, "synced");
}

void resize_region(const Arguments& args) {
  connect(args).resize(args.region, args.size);
  confirm(args, args.region, "resized");
}

void rename_region(const Arguments& args) {
  const std::string name = args.new_name.value_or("");
  connect(args).rename(args.region, name);
  confirm(args, name, "renamed");
}

void copy_region(const Arguments& args) {
  const std::string name = args.new_name.value_or("");
  connect(args).copy(args.region, name);
  confirm(args, name, "copied");
}

void grant_rights(const Arguments& args) {
  if (args.readers.empty() && args.writers.empty()) {
    throw cli::Fatal(cli::Exit::kUsage, "give --read or --write, with an identity");
  }
  connect(args).grant(args.region, args.readers, args.writers);
  confirm(args, args.region, "granted");
}

void revoke_rights(const Arguments& args) {
  connect(args).revoke(args.region, args.identity);
  confirm(args, args.region, "revoked");
}

void back_up_region(const Arguments& args) {
  require_file(args);
  connect(args).backup(args.region, args.file);
  confirm(args, args.region, "backed_up");
}

void restore_region(const Arguments& args) {
  require_file(args);
  confirm(args, connect(args).restore(args.file, args.new_name).name, "restored");
}

void drain_member(const Arguments& args) {
  if (args.undo) {
    connect(args).undrain(args.member);
  } else {
    connect(args).drain(args.member);
  }
  if (args.json) {
    print_json({{"member", args.member}, {"drained", !args.undo}});
  }
}

}  // namespace libzap::tools
