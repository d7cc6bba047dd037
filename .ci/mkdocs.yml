site_name: semopy_dsem
site_description: Dynamic structural equation models for semopy
docs_dir: ../docs
site_dir: ../site
use_directory_urls: false

theme:
  name: readthedocs
  navigation_depth: 2

extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - concepts.md
  - Tutorials:
      - tutorials/check-and-repair.md
      - tutorials/macro-feedback.md
      - tutorials/diary.md
      - tutorials/panel.md
  - Write and check:
      - syntax.md
      - verdicts.md
      - planning.md
  - Fit:
      - data.md
      - estimation.md
      - panels.md
      - random-effects.md
  - Use the result:
      - judging.md
      - dynamics.md
      - results.md
  - Other tools:
      - semopy.md
      - statsmodels.md
      - command-line.md
  - Reference:
      - api.md
      - methods.md
      - paper-method.md
      - limits.md
      - performance.md
      - contributing.md
