# The home page, the navigation and the API reference come from docs/site.py.
site_name: tissuefate
hooks: [docs/site.py]
exclude_docs: "*.py*"
watch: [README.md, src]
use_directory_urls: false
strict: true
validation:
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  icon: {logo: material/brain}
  features: [navigation.sections, navigation.footer, search.highlight, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as where the pages are read in the repository.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      separator: '[\s\-.,:;=/()\[\]]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            inherited_members: true
            filters: ["!^_"]
