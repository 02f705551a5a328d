EXTRA_DIST += test/lab test/ldms test/programs/install.sh test/programs/manual.sh \
  docs/examples/weights.py docs/examples/zap_unix.c $(srcdir)/test/python/*.py \
  test/python/every_type.safetensors \
  test/service/format-1 test/service/format-1-versioned test/service/format-2 \
  test/service/hosts.sh test/service/tree.sh test/service/two_hosts.sh \
  test/survival/late_write.sh test/survival/partition.sh test/survival/small_buffers.sh

TEST_PROGRAM_FLAGS = $(TEST_OPTIMIZATION) -Wall -pthread

if TESTS_BUILT
check_PROGRAMS += zap-test test/c/send-and-exit docs/examples/read_region docs/examples/plus_one \
  docs/examples/count_visits docs/examples/follow_value docs/examples/publish_progress \
  test/rpc/programs/count-allocations api-walk starved-client starved-loop
TESTS = zap-test

C_PROGRAM_FLAGS = $(TEST_OPTIMIZATION) -std=c99 -D_DEFAULT_SOURCE -Wall -Wextra -pedantic-errors -pthread

docs_examples_read_region_SOURCES = docs/examples/read_region.c
docs_examples_read_region_CFLAGS = $(C_PROGRAM_FLAGS)
docs_examples_read_region_LDFLAGS = -no-install
docs_examples_read_region_LDADD = libzap.la

docs_examples_follow_value_SOURCES = docs/examples/follow_value.c
docs_examples_follow_value_CFLAGS = $(C_PROGRAM_FLAGS)
docs_examples_follow_value_LDFLAGS = -no-install
docs_examples_follow_value_LDADD = libzap.la

docs_examples_publish_progress_SOURCES = docs/examples/publish_progress.c
docs_examples_publish_progress_CFLAGS = $(C_PROGRAM_FLAGS)
docs_examples_publish_progress_LDFLAGS = -no-install
docs_examples_publish_progress_LDADD = libzap.la

docs_examples_plus_one_SOURCES = docs/examples/plus_one.cpp
docs_examples_plus_one_CXXFLAGS = $(TEST_PROGRAM_FLAGS) $(WARNINGS)
docs_examples_plus_one_LDFLAGS = $(AM_LDFLAGS) -no-install
docs_examples_plus_one_LDADD = libzap.la

docs_examples_count_visits_SOURCES = docs/examples/count_visits.cpp
docs_examples_count_visits_CXXFLAGS = $(TEST_PROGRAM_FLAGS) $(WARNINGS)
docs_examples_count_visits_LDFLAGS = $(AM_LDFLAGS) -no-install
docs_examples_count_visits_LDADD = libzap.la

test_rpc_programs_count_allocations_SOURCES = test/rpc/programs/count_allocations.cpp
test_rpc_programs_count_allocations_CXXFLAGS = $(TEST_PROGRAM_FLAGS)
test_rpc_programs_count_allocations_LDFLAGS = $(AM_LDFLAGS) -no-install
test_rpc_programs_count_allocations_LDADD = libzap.la

check_LTLIBRARIES = libhunger.la
libhunger_la_SOURCES = test/survival/walk/hunger.cpp test/survival/walk/hunger.hpp
libhunger_la_CXXFLAGS = $(TEST_PROGRAM_FLAGS)

api_walk_CXXFLAGS = $(TEST_PROGRAM_FLAGS)
api_walk_LDFLAGS = $(AM_LDFLAGS) -no-install
api_walk_LDADD = libhunger.la libzap.la
api_walk_SOURCES = \
  test/survival/walk/area.cpp \
  test/survival/walk/area.hpp \
  test/survival/walk/main.cpp \
  test/survival/walk/side.cpp \
  test/survival/walk/side.hpp

starved_client_SOURCES = test/survival/starved/main.cpp
starved_client_CXXFLAGS = $(TEST_PROGRAM_FLAGS)
starved_client_LDFLAGS = $(AM_LDFLAGS) -no-install
starved_client_LDADD = libhunger.la libzap.la

starved_loop_SOURCES = test/survival/starved/loop.cpp
starved_loop_CXXFLAGS = $(TEST_PROGRAM_FLAGS)
starved_loop_LDFLAGS = $(AM_LDFLAGS) -no-install
starved_loop_LDADD = libdaemon.la $(CLI_LINK_LIBS)

test_c_send_and_exit_SOURCES = test/c/send_and_exit.c
test_c_send_and_exit_CFLAGS = $(C_PROGRAM_FLAGS)
test_c_send_and_exit_LDFLAGS = -no-install
test_c_send_and_exit_LDADD = libzap.la

# Only this file knows where the build is, so every other compiles alike in any checkout.
check_LTLIBRARIES += libbuild.la
libbuild_la_SOURCES = test/harness/build.cpp test/harness/build.hpp
libbuild_la_CXXFLAGS = $(TEST_PROGRAM_FLAGS)
libbuild_la_CPPFLAGS = $(zap_test_CPPFLAGS) -DZAP_BUILD_DIR='"$(abs_builddir)"' \
  -DZAP_SOURCE_DIR='"$(abs_srcdir)"' -DZAP_BUILD_FLAGS='"$(CFLAGS)"'

zap_test_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS) $(have_rdma) $(have_fabric)
zap_test_CXXFLAGS = $(TEST_PROGRAM_FLAGS) $(use_test_pch)
zap_test_LDFLAGS = $(AM_LDFLAGS) -no-install -export-dynamic
# libzap comes first, so that its calls are those of the shared library, and not those of librpc.
zap_test_LDADD = libzap.la libbuild.la libbench.la libcheckpoint.la librpc.la librings.la \
  libportablerdma.la libstream.la libprotocol.la libsupport.la $(OPENSSL_LIBS) $(GTEST_LIBS) \
  -lrapidcheck
zap_test_SOURCES = \
  test/conformance/atomics_test.cpp \
  test/conformance/closing_test.cpp \
  test/conformance/connecting_test.cpp \
  test/conformance/isolation_test.cpp \
  test/conformance/maps_test.cpp \
  test/conformance/messages_test.cpp \
  test/conformance/suite.cpp \
  test/conformance/suite.hpp \
  test/core/interface_test.cpp \
  test/core/thread_stats_test.cpp \
  test/core/threads_test.cpp \
  test/harness/adapters.hpp \
  test/harness/certificates.hpp \
  test/harness/checkpoint_file.hpp \
  test/harness/device_mask.cpp \
  test/harness/device_mask.hpp \
  test/harness/environment.hpp \
  test/harness/folder.hpp \
  test/harness/forger.cpp \
  test/harness/forger.hpp \
  test/harness/hex.hpp \
  test/harness/memory.hpp \
  test/harness/peer.cpp \
  test/harness/peer.hpp \
  test/harness/process.cpp \
  test/harness/process.hpp \
  test/main.cpp \
  test/programs/atomics_test.cpp \
  test/programs/bench_test.cpp \
  test/programs/compare_test.cpp \
  test/programs/includes_test.cpp \
  test/programs/inspection_test.cpp \
  test/programs/install_test.cpp \
  test/programs/manual_test.cpp \
  test/programs/programs.hpp \
  test/programs/runner_test.cpp \
  test/programs/zapd_test.cpp \
  test/python/pytest_test.cpp \
  test/rpc/calls_test.cpp \
  test/rpc/cxx_test.cpp \
  test/rpc/failures_test.cpp \
  test/rpc/fixture.hpp \
  test/rpc/groups_test.cpp \
  test/rpc/interface_test.cpp \
  test/service/access_test.cpp \
  test/service/administration_test.cpp \
  test/service/async_client_test.cpp \
  test/service/batch_test.cpp \
  test/service/bench_test.cpp \
  test/service/changes_test.cpp \
  test/service/checkpoints_test.cpp \
  test/service/client_test.cpp \
  test/service/cluster.cpp \
  test/service/cluster.hpp \
  test/service/cluster_test.cpp \
  test/service/collect_test.cpp \
  test/service/commands_test.cpp \
  test/service/config_test.cpp \
  test/service/conveniences_test.cpp \
  test/service/daemon.cpp \
  test/service/daemon.hpp \
  test/service/direct_memory_test.cpp \
  test/service/doctor_test.cpp \
  test/service/faulty_link.cpp \
  test/service/faulty_link.hpp \
  test/service/files_test.cpp \
  test/service/generations_test.cpp \
  test/service/lost_content_test.cpp \
  test/service/mirror_test.cpp \
  test/service/operation_test.cpp \
  test/service/owner_test.cpp \
  test/service/persistence_test.cpp \
  test/service/plain_calls_test.cpp \
  test/service/rails.hpp \
  test/service/rails_model_test.cpp \
  test/service/rails_test.cpp \
  test/service/raw_client.hpp \
  test/service/relay.cpp \
  test/service/relay.hpp \
  test/service/replicas_test.cpp \
  test/service/restart_test.cpp \
  test/service/rotation_test.cpp \
  test/service/session_test.cpp \
  test/service/shards_test.cpp \
  test/service/small_regions_test.cpp \
  test/service/spaces_test.cpp \
  test/service/stored_data_test.cpp \
  test/service/versions_test.cpp \
  test/shm/bad_peer_test.cpp \
  test/shm/direct_test.cpp \
  test/shm/naming_test.cpp \
  test/shm/script.hpp \
  test/sock/closing_test.cpp \
  test/sock/socket_test.cpp \
  test/sock/wire_test.cpp \
  test/stream/bad_peer_test.cpp \
  test/stream/script.cpp \
  test/stream/script.hpp \
  test/stream/wire.cpp \
  test/stream/wire.hpp \
  test/survival/crowds_test.cpp \
  test/survival/faults_test.cpp \
  test/survival/fixture.cpp \
  test/survival/fixture.hpp \
  test/survival/floods_test.cpp \
  test/survival/lifetimes_test.cpp \
  test/survival/limits_test.cpp \
  test/survival/shortages_test.cpp \
  test/survival/soak_test.cpp \
  test/tls/certificates_test.cpp \
  test/unit/codec_test.cpp \
  test/unit/checkpoint_test.cpp \
  test/unit/host_memory_test.cpp \
  test/unit/polling_test.cpp \
  test/unit/quick_mutex_test.cpp \
  libzap/region/rail_balance.cpp \
  test/unit/rail_balance_test.cpp \
  test/unit/rates_test.cpp \
  test/unit/selection_test.cpp \
  test/unit/text_test.cpp

if RDMA
have_rdma = -DZAP_HAVE_RDMA=1
zap_test_LDADD += $(RDMA_LIBS)
zap_test_SOURCES += \
  test/rdma/adapters_test.cpp \
  test/rdma/bad_peer_test.cpp \
  test/rdma/huge_map_test.cpp \
  test/rdma/iwarp_test.cpp \
  test/rdma/other_devices_test.cpp \
  test/rdma/script.cpp \
  test/rdma/script.hpp \
  test/rdma/slow_driver_test.cpp \
  test/rdma/wire_test.cpp

check_LTLIBRARIES += test/plugins/adapter_mask.la
test_plugins_adapter_mask_la_SOURCES = test/plugins/adapter_mask.cpp test/harness/device_mask.cpp
test_plugins_adapter_mask_la_CPPFLAGS = $(AM_CPPFLAGS) $(have_rdma)
test_plugins_adapter_mask_la_CXXFLAGS = $(TEST_PROGRAM_FLAGS)
test_plugins_adapter_mask_la_LDFLAGS = -module -avoid-version -rpath /nowhere
test_plugins_adapter_mask_la_LIBADD = $(RDMA_LIBS)
else
have_rdma = -DZAP_HAVE_RDMA=0
endif

if FABRIC
have_fabric = -DZAP_HAVE_FABRIC=1
zap_test_SOURCES += test/fabric/provider_test.cpp test/fabric/wire.cpp
else
have_fabric = -DZAP_HAVE_FABRIC=0
endif

# Without -rpath, libtool makes no shared object of what is not installed.
check_LTLIBRARIES += test/plugins/zap_choppy.la
test_plugins_zap_choppy_la_SOURCES = test/plugins/choppy.cpp
test_plugins_zap_choppy_la_LDFLAGS = $(PLUGIN_LINK_FLAGS) -rpath /nowhere
test_plugins_zap_choppy_la_LIBADD = libtcp.la $(STREAM_LIBS)
EXTRA_test_plugins_zap_choppy_la_DEPENDENCIES = libzap.la
product_objects += $(test_plugins_zap_choppy_la_OBJECTS)

check_LTLIBRARIES += test/plugins/wrong_clock.la
test_plugins_wrong_clock_la_SOURCES = test/plugins/wrong_clock.cpp
test_plugins_wrong_clock_la_CXXFLAGS = $(TEST_PROGRAM_FLAGS) -fno-sanitize=all
test_plugins_wrong_clock_la_LDFLAGS = -module -avoid-version -rpath /nowhere

tests: all $(check_PROGRAMS) $(check_LTLIBRARIES)
else
check-local tests:
	@echo "The tests need GoogleTest, GoogleMock and RapidCheck; install them and configure again."
	@false
endif

# "make tests" builds them without running them.
.PHONY: tests
