# A box of water at several temperatures, carried over any number of time limits. It needs gmx on PATH.
#
#   costep submit --jobs 2 -n2 -t 1:00:00 -- -f ensemble.yaml
#   costep report --by T
#
# Edit md.mdp or the temperatures, and submit again: what has changed starts over, and the rest stands.
steps:
  - name: box
    writes: [water.gro, topol.top]
    output: box.log
    command: |
      cp water.top topol.top
      gmx -nobackup solvate -cs spc216.gro -box 1.86206 -p topol.top -o water.gro

  - name: prepare
    each: &cases { T: [280, 320] }
    after: box
    chdir: runs/{T}
    mkdir: true
    template: md.mdp
    output: prepare.log
    command: gmx grompp -f md.mdp -c ../../water.gro -p ../../topol.top -o md.tpr

  # On SIGTERM mdrun saves md.cpt and exits 1, as it does for a fatal error. `checkpoint` tells the two apart.
  # With -reprod, going on from a checkpoint nearly always gives the very numbers of a run that was never stopped.
  - name: md
    each: *cases
    after: prepare-{T}
    chdir: runs/{T}
    mkdir: true
    checkpoint: md.cpt
    output: md.out
    command: gmx mdrun -deffnm md -cpi md.cpt -nt 1 -reprod

  - name: energy
    each: *cases
    after: md-{T}
    chdir: runs/{T}
    mkdir: true
    output: energy.log
    result: 'potential=^Last potential: (\S+)'
    command: |
      echo Potential | gmx energy -f md.edr -o potential.xvg
      tail -1 potential.xvg | awk '{print "Last potential:", $2}'
