import { hasConda, prefixOf } from './conda.ts';

export type Mpi = 'openmpi' | 'mpich' | 'intel';

export const MPIRUN_SHIM = 'eval "$(costep shim --mpirun)"';

export function hasMpi(mpi: Mpi): boolean {
  return mpi !== 'intel' || hasConda('intel-mpi');
}

/** Lines of bash that do what a site's `module load` does: put that MPI's mpirun and mpiexec first on PATH. */
export function moduleOf(mpi: Mpi): string {
  const intel = prefixOf('intel-mpi');
  if (mpi === 'intel')
    return `export PATH=${intel}/bin:$PATH I_MPI_ROOT=${intel} FI_PROVIDER_PATH=${intel}/lib FI_PROVIDER=tcp I_MPI_FABRICS=ofi I_MPI_WAIT_MODE=1`;
  return `mkdir -p ${mpi}; ln -sf /usr/bin/hydra_pmi_proxy ${mpi}
    for name in mpirun mpiexec; do ln -sf /usr/bin/$name.${mpi} ${mpi}/$name; done; export PATH=$PWD/${mpi}:$PATH`;
}

/** Builds ./allreduce. Intel's runtime has no headers, and MPICH's describe the same binary interface. */
export function buildAllreduce(mpi: Mpi): string {
  const [source, lib] = ['/opt/costep/test/programs/allreduce.c', `${prefixOf('intel-mpi')}/lib`];
  return mpi === 'intel'
    ? `gcc -I/usr/include/$(gcc -dumpmachine)/mpich -o allreduce ${source} -L${lib} -Wl,-rpath,${lib} -lmpi`
    : `mpicc.${mpi} -o allreduce ${source}`;
}
