page_source = custom_target(
  'page.c',
  input: 'page.html',
  output: 'embedded_page.c',
  command: [find_program('embed.py'), '@INPUT@'],
  depend_files: files('page.css', 'data.js', 'elements.js', 'timeline.js', 'modules.js', 'page.js'),
  capture: true,
)
