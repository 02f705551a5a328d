# The run path lets an install be moved.
CLI_LINK_FLAGS = $(AM_LDFLAGS) -Wl,-rpath,'$$ORIGIN/../lib'
CLI_LINK_LIBS = libcli.la libprotocol.la libsupport.la libzap.la

noinst_LTLIBRARIES += libcli.la
libcli_la_LIBADD = $(EVENT_LIBS)
product_objects += $(libcli_la_OBJECTS)
libcli_la_SOURCES = \
  cli/address.cpp \
  cli/address.hpp \
  cli/buffer.cpp \
  cli/buffer.hpp \
  cli/client.cpp \
  cli/client.hpp \
  cli/command_line.hpp \
  cli/connect.cpp \
  cli/connect.hpp \
  cli/json.hpp \
  cli/local_daemon.cpp \
  cli/local_daemon.hpp \
  cli/main_loop.cpp \
  cli/main_loop.hpp \
  cli/program.cpp \
  cli/program.hpp \
  cli/rails.cpp \
  cli/rails.hpp \
  cli/room.hpp
