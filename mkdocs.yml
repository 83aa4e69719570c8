site_name: handkb
site_dir: build/site
use_directory_urls: false  # So that the site opens from a folder, with no server.
hooks: [tools/site_hooks.py]
extra_css: [docs/site.css]

nav:
  - Home: README.md
  - Start: [docs/tutorial.md, docs/install.md]
  - How to:
      - docs/predicting.md
      - docs/python.md
      - docs/live.md
      - docs/web.md
      - docs/clips.md
      - docs/measuring.md
      - docs/clinic.md
      - docs/robots.md
      - docs/blender.md
      - docs/exports.md
      - docs/many_videos.md
      - docs/training.md
      - docs/freihand.md
      - docs/troubleshooting.md
  - Background: [docs/hand.md, docs/uncertainty.md, docs/method.md, docs/development.md]
  - Results: [docs/benchmarks.md, docs/experiments.md]
  - Model cards:
      - default: checkpoints/default/README.md
      - permissive: checkpoints/permissive/README.md
      - resnet50: checkpoints/resnet50/README.md
      - The open hand: handkb/hand/assets/README.md
  - Reference: [docs/reference/python.md, docs/reference/commands.md, docs/reference/files.md, CHANGELOG.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Nothing is fetched from another host.
  icon: {logo: material/hand-back-right}
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_", "!^forward$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
