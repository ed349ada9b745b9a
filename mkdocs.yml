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
  - Home: index.md
  - installing.md
  - first-steps.md
  - Tasks:
      - Speed up a DataLoader: from-dataloader.md
      - Port from tf.data: from-tf-data.md
      - Images: images.md
      - Detection: detection.md
      - Language models: language-models.md
      - Tables: features.md
      - Sound: sound.md
      - Video: video.md
      - Train with a framework: training.md
      - Many GPUs: many-devices.md
      - Find a bottleneck: bottlenecks.md
  - Concepts:
      - elements.md
      - functions.md
      - order.md
      - long-streams.md
      - caching.md
      - processes.md
      - fusion.md
      - glossary.md
  - Reference:
      - sources.md
      - storage.md
      - records.md
      - image-files.md
      - volumes.md
      - tables.md
      - text.md
      - image-names.md
      - command.md
      - limits.md
      - Python API: reference.md
      - Rust API: rust.md
      - benchmarks.md
      - feature-benchmarks.md
      - architecture.md
      - testing.md
