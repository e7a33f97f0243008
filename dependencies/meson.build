# Finds what the build needs, and names all that is missing in one error.

# `names` are pkg-config's, and the first that is found is taken. `apt` and `dnf` are packages.
libraries = {
  'jansson': {'names': ['jansson'], 'apt': 'libjansson-dev', 'dnf': 'jansson-devel'},
  'jemalloc': {'names': ['jemalloc'], 'apt': 'libjemalloc-dev', 'dnf': 'jemalloc-devel'},
  'libevent': {'names': ['libevent'], 'apt': 'libevent-dev', 'dnf': 'libevent-devel'},
  'libseccomp': {'names': ['libseccomp'], 'apt': 'libseccomp-dev', 'dnf': 'libseccomp-devel'},
  'libuv': {
    'names': for_wheel ? ['libuv-static', 'libuv'] : ['libuv'],
    'apt': 'libuv1-dev',
    'dnf': 'libuv-devel',
  },
  'msgpack-c': {'names': ['msgpack-c', 'msgpack'], 'apt': 'libmsgpack-dev', 'dnf': 'msgpack-devel'},
  'xxHash': {'names': ['libxxhash'], 'apt': 'libxxhash-dev', 'dnf': 'xxhash-devel'},
}

missing = {}
found = {}
if not find_program('pkg-config', 'pkgconf', required: false).found()
  missing += {'pkg-config': {'apt': 'pkg-config', 'dnf': 'pkgconf-pkg-config'}}
endif

if not add_languages('c', native: false, required: false)
  # No library can be looked for without one.
  missing += {'a C compiler': {'apt': 'gcc libc6-dev', 'dnf': 'gcc'}} + libraries
else
  foreach title, library : libraries
    # The LGPL asks that users can replace libseccomp, so a wheel carries it as a shared library.
    static = for_wheel and title != 'libseccomp'
    result = dependency(library['names'], method: 'pkg-config', static: static, required: false)
    found += {title: result}
    missing += result.found() ? {} : {title: library}
  endforeach

  if for_wheel
    wheel_python = import('python').find_installation()
    python_dep = wheel_python.dependency(required: false).as_system()
    if not meson.get_compiler('c').has_header('Python.h', dependencies: python_dep)
      missing += {'Python\'s headers': {'apt': 'python3-dev', 'dnf': 'python3-devel'}}
    endif
  else
    python_dep = dependency('python3', version: '>=3.10', required: false, include_type: 'system')
    if not python_dep.found()
      warning(
        'No Python 3.10+ headers: the Python package, the workers and `shardprop run` are left',
        'out. Install python3-dev with apt-get, or python3-devel with dnf.',
      )
    endif
  endif
endif

if missing != {}
  titles = []
  apt = []
  dnf = []
  foreach title, packages : missing
    titles += title
    apt += packages['apt']
    dnf += packages['dnf']
  endforeach
  error('\n'.join([
    'The build needs ' + ', '.join(titles) + '.',
    '  Debian, Ubuntu: sudo apt-get install ' + ' '.join(apt),
    '  Fedora:         sudo dnf install ' + ' '.join(dnf),
  ]))
endif

cc = meson.get_compiler('c')
math_dep = cc.find_library('m', required: false)
event_dep = found['libevent']
jansson_dep = found['jansson']
jemalloc_dep = get_option('b_sanitize') == 'none' ? found['jemalloc'] : []
msgpack_dep = found['msgpack-c']
seccomp_dep = found['libseccomp']
uv_dep = found['libuv']
xxhash_dep = found['xxHash']
