site_name: colops
strict: true
hooks: [docs/pages.py]
exclude_docs: "*.py"
theme: readthedocs
nav:
  - index.md
  - guide.md
  - from-other-libraries.md
  - waits-and-errors.md
  - parquet.md
  - memory.md
  - interop.md
  - benchmarks.md
  - robustness.md
  - packed-format.md
  - reference.md
  - contributing.md
