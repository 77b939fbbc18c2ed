site_name: cml_robot
site_dir: out/site
strict: true
use_directory_urls: false  # so that the pages open from disk
exclude_docs: tools/
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the web
extra_css: [tables.css]
markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Tutorials:
      - tutorials/first-job.md
      - tutorials/real-driver.md
      - tutorials/examples.md
  - Guides:
      - guides/install.md
      - guides/teaching.md
      - guides/jobs.md
      - guides/scenes.md
      - guides/clouds.md
      - guides/scene-sources.md
      - guides/risk.md
      - guides/robots.md
      - guides/so101.md
      - guides/client.md
      - guides/replanning.md
      - guides/real-arms.md
      - guides/generating.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/task-files.md
      - reference/demonstrations.md
      - reference/ros.md
      - reference/settings.md
      - reference/execution.md
      - reference/simulator.md
      - reference/store.md
  - Method:
      - method/method.md
      - method/architecture.md
      - Benchmarks:
          - method/benchmarks/index.md
          - method/benchmarks/arm.md
          - method/benchmarks/mbm.md
          - method/benchmarks/jobs.md
          - method/benchmarks/skills.md
          - method/benchmarks/risk.md
          - method/benchmarks/live.md
          - method/benchmarks/faults.md
          - method/benchmarks/client.md
          - method/benchmarks/robots.md
          - method/benchmarks/data.md
          - method/benchmarks/letters.md
          - method/benchmarks/two-dataset.md
          - method/benchmarks/robust-few-shot.md
