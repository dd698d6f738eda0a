AC_INIT([opwalk], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_CANONICAL_HOST
AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
: "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB

AC_ARG_ENABLE([reports],
  [AS_HELP_STRING([--disable-reports], [build only the recording tools, which need no libbfd])],
  [], [enable_reports=yes])
AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AM_CONDITIONAL([REPORTS], [test "$enable_reports" = yes])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

dnl Each check notes the Debian package that is absent, so that one message names them all.
missing=
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([install the package pkg-config first])])
PKG_PROG_PKG_CONFIG
AC_DEFUN([NEED_MODULE], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing $3"])])
AC_DEFUN([NEED_HEADER], [AC_CHECK_HEADER([$1], [], [missing="$missing $2"])])
AC_DEFUN([NEED_PROGRAM], [AC_PATH_PROGS([$1], [$2], [], [$PATH:/usr/sbin:/sbin])
  AS_IF([test -z "$$1"], [missing="$missing $3"])])

NEED_MODULE([GLIB], [glib-2.0 >= 2.74], [libglib2.0-dev])
NEED_MODULE([POPT], [popt], [libpopt-dev])
NEED_MODULE([ELF], [libelf], [libelf-dev])
NEED_MODULE([DW], [libdw], [libdw-dev])
NEED_MODULE([ZSTD], [libzstd], [libzstd-dev])
NEED_MODULE([XXHASH], [libxxhash], [libxxhash-dev])
NEED_MODULE([ZLIB], [zlib], [zlib1g-dev])
NEED_MODULE([BPF], [libbpf >= 1.1], [libbpf-dev])
dnl Only x86 code needs the decoder, and Debian has no static build of it.
AC_CHECK_LIB([Zydis], [ZydisDecoderDecodeFull],
  [AC_SUBST([ZYDIS_LIBS], [-lZydis])
   AC_DEFINE([HAVE_ZYDIS], [1], [Define to walk x86 code that has no unwind tables.])],
  [AS_CASE([$host_cpu,$LDFLAGS], [*-static*], [],
     [x86_64,*|i?86,*], [missing="$missing libzydis-dev"])])
NEED_HEADER([perfmon/pfmlib.h], [libpfm4-dev])
NEED_PROGRAM([BPF_CC], [clang], [clang])
NEED_PROGRAM([BPFTOOL], [bpftool], [bpftool])

AC_C_BIGENDIAN([BPF_TARGET=bpfeb], [BPF_TARGET=bpfel])
AC_SUBST([BPF_TARGET])
AC_CHECK_SIZEOF([long])
AC_SUBST([HOST_WORD_SIZE], [$ac_cv_sizeof_long])
dnl The hook includes the kernel's and libbpf's headers, from where the C compiler finds them.
BPF_SYSTEM_INCLUDES=$($CC $CPPFLAGS $CFLAGS -xc -E -v /dev/null 2>&1 |
  sed -n '/<...> search starts/,/^End/s/^ / -idirafter /p' | tr -d '\n')
AC_SUBST([BPF_SYSTEM_INCLUDES])

AS_IF([test "$enable_reports" = yes], [
  NEED_HEADER([bfd.h], [binutils-dev])
  AC_CHECK_LIB([sframe], [sframe_decode], [AC_SUBST([SFRAME_LIBS], [-l:libsframe.a])])
  NEED_HEADER([libiberty/demangle.h], [libiberty-dev])
  NEED_MODULE([DEFLATE], [libdeflate], [libdeflate-dev])
  NEED_MODULE([LZMA], [liblzma], [liblzma-dev])
  NEED_HEADER([elfutils/debuginfod.h], [libdebuginfod-dev])
  dnl Debian keeps the disassemblers for other machines in libraries of their own.
  AC_CHECK_LIB([opcodes-multiarch], [disassembler],
    [OPCODES_LIBS='-lopcodes-multiarch -lbfd-multiarch'], [OPCODES_LIBS='-lopcodes -lbfd'])
  AC_SUBST([OPCODES_LIBS])
  NEED_MODULE([PROTOBUF], [libprotobuf-c], [libprotobuf-c-dev])
  NEED_PROGRAM([PROTOC_C], [protoc-c], [protobuf-c-compiler])
  NEED_MODULE([YAJL], [yajl], [libyajl-dev])
  NEED_MODULE([CMOCKA], [cmocka], [libcmocka-dev])
  dnl Loading libraries is half of a short report, so those that parse no profiled file are linked
  dnl in. Some distributions have no such archives, and REPORT_ARCHIVES= also turns this off.
  AC_ARG_VAR([REPORT_ARCHIVES], [libraries to link statically into the report tools])
  : "${REPORT_ARCHIVES=$(printf ' -l:lib%s.a' glib-2.0 pcre2-8 popt protobuf-c xxhash yajl_s)}"
  AC_CHECK_LIB([m], [round], [:], [REPORT_ARCHIVES=], [$REPORT_ARCHIVES])
])

AS_IF([test -n "$missing"], [AC_MSG_ERROR([missing packages. On Debian: apt-get install$missing])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
