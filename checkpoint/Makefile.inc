# The file format of zapd's checkpoints, which a client's backups have too.
noinst_LTLIBRARIES += libcheckpoint.la
product_objects += $(libcheckpoint_la_OBJECTS)
libcheckpoint_la_SOURCES = \
  checkpoint/checkpoint.cpp \
  checkpoint/checkpoint.hpp \
  checkpoint/format_1.cpp \
  checkpoint/layout.hpp \
  checkpoint/reading.cpp \
  checkpoint/writing.cpp
