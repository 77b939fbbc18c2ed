# Where the objects stood for the generated take 1.csv, for `cml-robot teach --objects`.
objects:
  - {name: block, position: [0.5, 0.2, 0.1], symmetry: 2}
  - {name: tray, position: [0.48, -0.2, 0.055], symmetry: round}
