# shellcheck shell=bash disable=SC2154
# shellcheck source=test/ldms/common.sh
source test/ldms/common.sh

test_the_loader_takes_the_library_that_is_asked_for() {
  command_on ours ldmsd
  expect 0 "=> $LD_LIBRARY_PATH/libzap.so.0" "${command[@]:0:3}" ldd "${command[-1]}"
  command_on theirs ldmsd
  expect 0 "=> $LDMS_PREFIX/lib/libzap.so.0" "${command[@]:0:3}" ldd "${command[-1]}"
}

test_our_header_compiles_beside_ldmss_own() {
  local first
  for first in ldms/ldms.h zap/ext.h ovis_thrstats/ovis_thrstats.h; do
    printf '#include <%s>\n' "$first" zap/ext.h ldms/ldms.h ovis_thrstats/ovis_thrstats.h |
      cc -fsyntax-only -x c -Iinclude -I"$LDMS_PREFIX/include" -
  done
}

each_way() {
  "$1" sock 127.0.0.1 ours ours
  "$1" sock 127.0.0.1 ours theirs
  "$1" sock 127.0.0.1 theirs ours
}

test_zap_test_over_sock() { each_way basic; }
test_zap_test_big_over_sock() { each_way big; }
test_zap_test_many_read_over_sock() { each_way many_read; }
test_zap_test_shared_map_over_sock() { each_way shared_map; }
