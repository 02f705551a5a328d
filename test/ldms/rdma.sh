# shellcheck shell=bash disable=SC2154
# shellcheck source=test/ldms/common.sh
source test/ldms/common.sh

test_zap_test_over_rdma() { basic rdma 10.77.0.1 ours ours; }
test_zap_test_big_over_rdma() { big rdma 10.77.0.1 ours ours; }
test_zap_test_many_read_over_rdma() { many_read rdma 10.77.0.1 ours ours; }

# LDMS's own plugin stalls under load on Soft-RoCE, so only this one is mixed.
test_zap_test_shared_map_over_rdma() {
  shared_map rdma 10.77.0.1 ours ours
  shared_map rdma 10.77.0.1 ours theirs
  shared_map rdma 10.77.0.1 theirs ours
}

test_ldms_ls_lists_a_set_over_rdma() {
  sampler_configuration 1 >"$LAB_DIR/sampler.conf"
  start_server ours rdma 20411 ldmsd -x rdma:20411:10.77.0.1 -c "$LAB_DIR/sampler.conf"
  command_on ours ldms_ls
  eventually expect 0 'node/memory0: consistent*MemTotal' "${command[@]}" -l -x rdma -h 10.77.0.1 \
    -p 20411 >/dev/null
}
