zapincludedir = $(includedir)/zap
zapinclude_HEADERS = \
  include/zap/ext.h \
  include/zap/group.h \
  include/zap/region.h \
  include/zap/rpc.h \
  include/zap/transport.h \
  include/zap/zap.h \
  include/zap/zap.hpp

zapcxxincludedir = $(zapincludedir)/cxx
zapcxxinclude_HEADERS = \
  include/zap/cxx/basics.hpp \
  include/zap/cxx/codec.hpp \
  include/zap/cxx/endpoint.hpp \
  include/zap/cxx/error.hpp \
  include/zap/cxx/future.hpp \
  include/zap/cxx/inbox.hpp \
  include/zap/cxx/region.hpp \
  include/zap/cxx/rpc.hpp \
  include/zap/cxx/stream.hpp
