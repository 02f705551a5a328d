#include "protocol/key.hpp"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cerrno>
#include <new>

#include "support/file.hpp"

namespace libzap::region {
namespace {

constexpr std::size_t kShortestSecret = 16;
constexpr std::size_t kLongestSecret = 4096;

std::string read_private_file(const std::string& path) {
  const File file = File::open(path, O_RDONLY);
  if (const mode_t mode = file.status().st_mode; (mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "other users have access to the key '{}', whose mode is {:04o}; run chmod 600",
                  path, mode & ALLPERMS);
  }
  return file.read_all(kLongestSecret);
}

}  // namespace

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (getentropy(bytes.data(), count) != 0) {
    throw system_failure("cannot get random bytes");
  }
  return bytes;
}

std::uint64_t random_id() {
  return load<std::uint64_t>(bytes_of(random_bytes(sizeof(std::uint64_t))), 0) | 1U;
}

Key Key::load(const std::string& path) {
  constexpr std::string_view kSpace = " \t\r\n";
  Key key;
  try {
    key.secret_ = read_private_file(path);
  } catch (const Failure& failure) {
    throw Failure(ZAP_ERR_PARAMETER, "{}", failure.what());
  }
  key.secret_.erase(key.secret_.find_last_not_of(kSpace) + 1);
  key.secret_.erase(0, key.secret_.find_first_not_of(kSpace));
  if (key.secret_.size() < kShortestSecret) {
    throw Failure(ZAP_ERR_PARAMETER, "the key '{}' has under {} bytes; make one with zapctl keygen",
                  path, kShortestSecret);
  }
  return key;
}

Key Key::of_secret(std::string secret) {
  Key key;
  key.secret_ = std::move(secret);
  return key;
}

std::string Key::generate() {
  std::string text;
  for (const char byte : random_bytes(kNonceSize)) {
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return text + "\n";
}

void Key::create(const std::string& path) {
  const File file = File::open(path, O_WRONLY | O_CREAT | O_EXCL);
  try {
    fchmod(file.fd(), S_IRUSR | S_IWUSR);  // the umask may have taken these away
    file.write(bytes_of(generate()));
    file.sync();
  } catch (const Failure&) {
    unlink(path.c_str());
    throw;
  }
}

Key::~Key() { OPENSSL_cleanse(secret_.data(), secret_.size()); }

Proof Key::prove(Role role, const Hello& hello, const Challenge& challenge) const {
  // This turns off OpenSSL's exit handler, which would free what other threads still use.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  const std::string transcript =
      encode(std::vector<std::string>{role == Role::kClient ? "zap client" : "zap server",
                                      hello.identity, hello.client, hello.nonce, challenge.nonce});
  Proof proof{std::string(EVP_MAX_MD_SIZE, '\0')};
  unsigned length = 0;
  const auto compute = [&] {
    errno = 0;
    return HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
                bytes_of(transcript).data(), transcript.size(),
                reinterpret_cast<unsigned char*>(proof.code.data()), &length) != nullptr;
  };
  // OpenSSL calls malloc(), and so would miss a reserve that the new-handler can release.
  while (!compute()) {
    if (errno != ENOMEM) {
      throw Failure(ZAP_ERR_RESOURCE, "OpenSSL cannot compute HMAC-SHA-256");
    }
    const std::new_handler make_room = std::get_new_handler();
    if (make_room == nullptr) {
      throw std::bad_alloc();
    }
    make_room();
  }
  proof.code.resize(length);
  return proof;
}

bool Key::accepts(const Proof& proof, Role role, const Hello& hello,
                  const Challenge& challenge) const {
  const std::string right = prove(role, hello, challenge).code;
  return proof.code.size() == right.size() &&
         CRYPTO_memcmp(proof.code.data(), right.data(), right.size()) == 0;
}

}  // namespace libzap::region
