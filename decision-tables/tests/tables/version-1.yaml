# A colltune decision table. In each list of rules, the first whose `if` holds decides.
# `default`, and any call outside `swept`, leaves the choice to the library.
# After an edit, run `colltune lint` on this file.
version: 1
source:
  runtime: openmpi5
  library: Open MPI 5.0.11
  assume:
  - same-datatypes
  caveats:
  - oversubscribed
  fingerprint:
    fabric: tcp
  switch_off:
    bcast:
    - han
collectives:
  bcast:
    swept:
      procs: 2 to 16
      bytes: 4 B to 4 MiB
      layouts: 2 on 1, 8 on 2, 8 on 4, 16 on 4
    score:
      model: optimal
      leaves: 5
      slowdown: 1.02
      held_out_slowdown: 1.05
      default_slowdown: 1.3
    rules:
    - if: bytes < 4 KiB
      use: binomial
      name: bcast.1
    - if: nodes < 3
      rules:
      - if: procs is a power of two
        use: chain
        with: fanout=2 segment=32768
        name: bcast.2
      - use: pipeline
        name: bcast.3
    - if: ranks_per_node < 3
      use: knomial
      name: bcast.4
    - use: default
      name: bcast.5
