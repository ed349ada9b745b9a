site_name: headrace
theme:
  name: material
  font: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            show_source: false
            # One entry may describe several arguments, as in "compression_type, index: ...".
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
nav:
  - index.md
  - installing.md
  - first-steps.md
  - from-tf-data.md
  - from-dataloader.md
  - Data:
      - sources.md
      - storage.md
      - records.md
      - tables.md
      - features.md
      - command.md
  - Transforming:
      - functions.md
      - images.md
      - fusion.md
      - text.md
      - processes.md
      - caching.md
      - order.md
  - Training:
      - training.md
      - many-devices.md
      - bottlenecks.md
  - benchmarks.md
  - limits.md
  - rust.md
  - architecture.md
  - reference.md
