#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

TEST(Soak, AShortOneFindsNoWrongByte) {
  const Setting build("BUILD", build_folder());
  const Setting seed("SEED", "1");
  EXPECT_THAT(expect_success({source_path("scripts/soak"), "5"}), HasSubstr("No wrong byte"));
}

}  // namespace
}  // namespace libzap::test
