# Only scripts/fuzz makes this, as it needs Clang. All of it is in one program, to be instrumented.
EXTRA_PROGRAMS = zap-fuzz
zap_fuzz_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer
zap_fuzz_LDADD = librpc.la libcore.la librings.la libportablefabric.la libportablerdma.la \
  libcheckpoint.la libprotocol.la $(STREAM_LIBS)
zap_fuzz_CXXFLAGS = $(TEST_PROGRAM_FLAGS)
zap_fuzz_SOURCES = \
  test/fuzz/calls.cpp \
  test/fuzz/formats.cpp \
  test/fuzz/frames.cpp \
  test/fuzz/main.cpp \
  test/fuzz/rig.cpp \
  test/fuzz/rig.hpp \
  test/fuzz/targets.hpp \
  test/fuzz/transports.cpp
