project(
  'bypass4netns',
  'c',
  version: '0.3.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 0.63.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
# The versions here and below are those of RHEL 9.
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68',
  '-DJSON_VERSION_MIN_REQUIRED=JSON_VERSION_1_6',
  '-DJSON_VERSION_MAX_ALLOWED=JSON_VERSION_1_6',
  '-DB4NS_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wno-format-nonliteral',
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong',
  ),
  language: 'c',
)

if cc.get_define('__GLIBC__', prefix: '#include <errno.h>') == ''
  names = ''
  foreach line : run_command(cc.cmd_array(), '-E', '-dM', '-include', 'errno.h', '-xc', '/dev/null', check: true).stdout().split('\n')
    names += line.startswith('#define E') ? 'X(@0@)'.format(line.split()[1]) : ''
  endforeach
  add_project_arguments('-DERRNO_NAMES=' + names, '-include', meson.project_source_root() / 'lib/support/musl.h', language: 'c')
endif

if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

glib = dependency('glib-2.0', version: '>= 2.68')
json_glib = dependency('json-glib-1.0', version: '>= 1.6')
libcap = dependency('libcap')
libmnl = dependency('libmnl')
libseccomp = dependency('libseccomp', version: '>= 2.5.1')

public_include = include_directories('include')
install_headers('include/bypass4netns.h')

# Installed programs find the library beside them, wherever the prefix is or is moved to.
program_rpath = ''
if get_option('rpath') and get_option('prefix') != '/usr'
  program_rpath = '$ORIGIN/'
  foreach _ : get_option('bindir').split('/')
    program_rpath += '../'
  endforeach
  program_rpath += get_option('libdir')
endif

# What each fuzzer in tests/ is built with. The folder that has the code under test adds it.
fuzzers = {}

subdir('lib/support')
subdir('lib')
subdir('lib/oci')
if meson.is_subproject()
  subdir_done()
endif
subdir('src')
subdir('tools')
subdir('man')
if get_option('tests')
  subdir('tests')
endif
