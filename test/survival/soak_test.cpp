#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

TEST(Soak, AShortOneFindsNoWrongByte) {
  const Setting build("BUILD", ZAP_BUILD_DIR);
  const Setting seed("SEED", "1");
  EXPECT_THAT(expect_success({ZAP_SOURCE_DIR "/scripts/soak", "5"}), HasSubstr("No wrong byte"));
}

}  // namespace
}  // namespace libzap::test
