guests = {
  'cancellation': ['host'],
  'cpus': ['host'],
  'exit': ['host', 'gpu-fault'],
  'fork': ['host', 'gpu-fault'],
  'quiet': both,
  'signals': both,
}

cpus_wraps = ['-Wl,--wrap=getenv']
if get_option('b_sanitize') != 'thread'
  cpus_wraps += '-Wl,--wrap=dlsym'
endif

foreach name, suites : guests
  program = executable(
    'test-' + name,
    name + '.c',
    dependencies: support_dep,
    link_args: name == 'cpus' ? cpus_wraps : [],
    link_language: 'c',
  )
  foreach suite : suites
    device = suite == 'host' ? 'host' : 'gpu'
    test(f'@name@-@device@', program, args: device, suite: suite, kwargs: suite_options[suite])
  endforeach
endforeach

loader = executable('test-loader', 'loader.c', dependencies: [threads_dep, dependency('dl')])
plugins = {
  'links-the-shared': cuexec_libs.get_shared_lib(),
  'holds-the-static': cuexec_libs.get_static_lib(),
}
foreach name, library : plugins
  plugin = shared_module(name, 'plugin.c', include_directories: public_inc, link_with: library)
  test(
    f'a-plug-in-that-@name@-library-can-be-unloaded-with-live-threads',
    loader,
    args: plugin,
    env: {'CUEXEC_DEVICE': 'host'},
    suite: 'host',
  )
endforeach
