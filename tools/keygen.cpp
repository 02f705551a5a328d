#include <fcntl.h>

#include "cli/program.hpp"
#include "protocol/key.hpp"
#include "support/file.hpp"
#include "tools/output.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {

void generate_key(const std::string& path, bool json) {
  const File file = File::open(path, O_WRONLY | O_CREAT | O_EXCL);
  try {
    fchmod(file.fd(), S_IRUSR | S_IWUSR);  // the umask may have taken these away
    file.write(region::bytes_of(region::Key::generate()));
    file.sync();
  } catch (const Failure&) {
    unlink(path.c_str());
    throw;
  }
  if (json) {
    print_json({{"file", path}});
  }
}

}  // namespace libzap::tools
