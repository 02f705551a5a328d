# shellcheck shell=bash disable=SC2154
# Each fault is staged for real, and the doctor must name it with a remedy.

diagnoses() { expect 1 "Fault: *$1*Remedy: *$2*found 1 fault" "${@:3}"; }

test_the_doctor_finds_no_fault_on_a_healthy_host() {
  serve zapd -x 'rdma:*:20001'
  expect 0 'No fault found' zapctl doctor
  expect 0 'connects, and moves data*No fault found' zapctl doctor -x rdma:10.77.0.1:20001
  expect 0 'rxe1 * RoCE * ACTIVE*rxe1 * RoCEv2 * eth1 * ::ffff:10.77.1.2' zapctl info
}

# The guest's first process has the modules' files. They must come back in their first order, as the
# kernel tells the last one first that a device is being removed. If that is ib_uverbs, it waits for
# the programs to close the device before rdma_cm has asked them to.
reload_modules() {
  local module
  rmmod rdma_cm iw_cm ib_cm
  for module in ib_uverbs rdma_rxe ib_cm iw_cm rdma_cm rdma_ucm; do
    [[ -d /sys/module/$module ]] || insmod "/proc/1/root/modules/$module.ko"
  done
  scripts/soft-roce add eth0
  restore_rail1
  chmod a+rw /dev/infiniband/*
}

test_the_doctor_names_a_missing_device_and_missing_kernel_support() {
  afterwards quietly reload_modules
  rmmod rdma_ucm
  diagnoses 'connection manager is missing' 'modprobe rdma_ucm' zapctl doctor
  quietly scripts/soft-roce remove eth0
  quietly scripts/soft-roce remove eth1
  diagnoses 'has no RDMA device' 'soft-roce add' zapctl doctor
  rmmod rdma_rxe ib_uverbs
  diagnoses 'kernel has no RDMA support' 'modprobe' zapctl doctor
}

test_the_doctor_names_a_port_that_is_down() {
  afterwards restore_rail1
  ip link set eth1 down
  diagnoses 'port 1 of rxe1 is DOWN' 'ip link set' zapctl doctor
}

test_the_doctor_names_a_low_locked_memory_limit() {
  as_user_with_locked_kib 64
  diagnoses 'locked-memory limit is 64 KiB' 'ulimit -l' "${user[@]}" zapctl doctor
}

test_the_doctor_names_a_selector_that_matches_nothing() {
  ZAP_RDMA_DEVICE=nosuch0 diagnoses "'nosuch0'" ZAP_RDMA_DEVICE zapctl doctor
}

set_ipv6_disabled() { echo "$1" >/proc/sys/net/ipv6/conf/eth1/disable_ipv6; }

test_the_doctor_names_a_link_local_gid_without_ipv6() {
  afterwards restore_rail1
  afterwards set_ipv6_disabled 0
  set_ipv6_disabled 1
  diagnoses 'link-local, but IPv6 is disabled on eth1' 'disable_ipv6=0' zapctl doctor
  expect 2 "'rxe1:0'*IPv6 disabled" zapd -m reader -x 'rdma:[fe80::1]:20001,dev=rxe1:0'
}

test_the_doctor_names_a_missing_neighbour_entry() {
  diagnoses 'no neighbour entry for 10.77.0.9 on eth0' "peer's link" \
    zapctl doctor -x rdma:10.77.0.9:20001
}

test_the_doctor_names_a_peer_that_connects_and_moves_no_data() {
  serve zapd -x 'rdma:*:20001'
  afterwards on_host1 restore_rail1
  on_host1 ip link set eth1 mtu 1500
  diagnoses 'connects, but moves no data' 'MTU' zapctl doctor -x rdma:10.77.1.1:20001 --timeout 3s
}
