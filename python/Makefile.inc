# The Python package. setup.py builds and installs it through this file too.
python_files = \
  python/libzap/__init__.py \
  python/libzap/_arrays.py \
  python/libzap/_bytes.py \
  python/libzap/_client.py \
  python/libzap/_common.py \
  python/libzap/_errors.py \
  python/libzap/_native.pyi \
  python/libzap/_programs.py \
  python/libzap/_region.py \
  python/libzap/_results.py \
  python/libzap/_safetensors.py \
  python/libzap/_threads.py \
  python/libzap/_versions.py \
  python/libzap/aio.py \
  python/libzap/py.typed \
  python/libzap/rpc.py \
  python/libzap/testing.py
EXTRA_DIST += $(python_files) pyproject.toml setup.py

if PYTHON_BUILT
packagedir = $(pythondir)/libzap
package_DATA = $(python_files)
package_LTLIBRARIES = python/_native.la

# It names the shared object, because libtool would otherwise link it again at each install. It
# finds libzap inside the package, where pip puts it, or else in libdir.
PYTHON_RUN_PATH = -Wl,-rpath,'$$ORIGIN/lib:$(libdir)'
python__native_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,.libs/libzap.so $(PYTHON_RUN_PATH)
python__native_la_LIBADD = libsupport.la
EXTRA_python__native_la_DEPENDENCIES = libzap.la
python__native_la_CXXFLAGS = $(PRODUCT_FLAGS) $(PYTHON_CFLAGS)
python__native_la_SOURCES = \
  python/native/blocking.cpp \
  python/native/blocking.hpp \
  python/native/buffer.cpp \
  python/native/buffer.hpp \
  python/native/clients.cpp \
  python/native/module.cpp \
  python/native/module.hpp \
  python/native/regions.cpp \
  python/native/rpc.cpp

# With PYTHONPATH set to the folder "site" here, the package works without an install. site/python
# is the interpreter that it is for.
noinst_DATA = site/libzap/_native.so
site/libzap/_native.so: python/_native.la Makefile
	$(AM_V_GEN)rm -rf site && $(MKDIR_P) site/libzap && cd site/libzap && \
	  for file in $(python_files); do ln -s '$(abs_srcdir)'/$$file .; done && \
	  ln -s ../../.libs lib && ln -s ../../.libs bin && \
	  printf '#!/bin/sh\nexec %s "$$@"\n' '$(PYTHON)' >../python && chmod +x ../python && \
	  cp ../../python/.libs/_native.so .

clean-local:
	rm -rf site
endif
