# What the region client and the daemon must agree on.
noinst_LTLIBRARIES += libprotocol.la
libprotocol_la_LIBADD = $(PROTOCOL_LIBS)
product_objects += $(libprotocol_la_OBJECTS)
libprotocol_la_SOURCES = \
  protocol/automatic_key.cpp \
  protocol/automatic_key.hpp \
  protocol/blocks.cpp \
  protocol/blocks.hpp \
  protocol/cluster.cpp \
  protocol/cluster.hpp \
  protocol/codec.hpp \
  protocol/key.cpp \
  protocol/key.hpp \
  protocol/name.cpp \
  protocol/protocol.cpp \
  protocol/protocol.hpp \
  protocol/version.cpp \
  protocol/version.hpp
