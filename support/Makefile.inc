noinst_LTLIBRARIES += libsupport.la
libsupport_la_LIBADD = $(FMT_LIBS)
product_objects += $(libsupport_la_OBJECTS)
libsupport_la_SOURCES = \
  support/async/async_mutex.hpp \
  support/async/completion.hpp \
  support/async/event.cpp \
  support/async/event.hpp \
  support/async/executor.cpp \
  support/async/executor.hpp \
  support/async/run_all.cpp \
  support/async/run_all.hpp \
  support/async/task.hpp \
  support/atomic.hpp \
  support/buffer.hpp \
  support/bytes.hpp \
  support/chain.hpp \
  support/failure.cpp \
  support/failure.hpp \
  support/fd.hpp \
  support/file.cpp \
  support/file.hpp \
  support/host_memory.cpp \
  support/host_memory.hpp \
  support/immovable.hpp \
  support/owned.hpp \
  support/pool.hpp \
  support/quick_mutex.hpp \
  support/races.hpp \
  support/repeats.hpp \
  support/replacement.cpp \
  support/replacement.hpp \
  support/shared_memory.cpp \
  support/shared_memory.hpp \
  support/signals.hpp \
  support/socket_address.cpp \
  support/socket_address.hpp \
  support/time.hpp \
  support/units.cpp \
  support/units.hpp \
  support/users.cpp \
  support/users.hpp \
  support/xxhash.hpp
