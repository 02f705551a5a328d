# Only scripts/fuzz makes this, as it needs Clang. All of it is in one program, to be instrumented.
EXTRA_PROGRAMS = zap-fuzz
zap_fuzz_CXXFLAGS = -pthread
zap_fuzz_LDFLAGS = -pthread -fsanitize=fuzzer
zap_fuzz_LDADD = $(FMT_LIBS) $(PROTOCOL_LIBS)
nodist_zap_fuzz_SOURCES = libzap/core/folder.cpp libzap/rpc/folder.cpp test/fuzz/folder.cpp \
  transports/stream/folder.cpp
zap_fuzz_SOURCES = \
  $(libsupport_la_SOURCES) \
  daemon/store/checkpoint.cpp \
  protocol/name.cpp \
  protocol/protocol.cpp \
  protocol/version.cpp \
  transports/fabric/window.cpp \
  transports/plugin.cpp \
  transports/rdma/selector.cpp \
  transports/rdma/wire.cpp \
  transports/shm/channel.cpp \
  transports/shm/rings.cpp \
  transports/shm/views.cpp
units += test/fuzz/folder.cpp
unit_parts += $(EXTRA_zap_fuzz_SOURCES)
EXTRA_zap_fuzz_SOURCES = \
  test/fuzz/calls.cpp \
  test/fuzz/formats.cpp \
  test/fuzz/frames.cpp \
  test/fuzz/main.cpp \
  test/fuzz/rig.cpp \
  test/fuzz/rig.hpp \
  test/fuzz/targets.hpp \
  test/fuzz/transports.cpp
