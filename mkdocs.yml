site_name: kgjax
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options: {show_root_heading: true, show_root_full_path: false, heading_level: 3, show_source: false}
nav:
  - Start: [index.md, complete-your-graph.md, match-two-files.md, reproduce-and-change.md, choosing.md]
  - Data: [data.md, tables.md, rdf.md, splits.md, alignment.md]
  - Using it: [commands.md, python.md, reference.md, training.md, keys.md, sweeps.md, evaluation.md, reproduce.md, extending.md, scaling.md, format.md]
  - Methods: [blend.md, rules.md, embeddings.md, nbfnet.md, cones.md, akd-kgc.md, matcher.md, ermf.md]
  - Measurements: [results.md, speed.md]
  - Inside: [architecture.md]
