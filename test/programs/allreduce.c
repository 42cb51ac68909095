/* Sums the ranks' numbers over MPI, prints what each rank saw, and then runs its argument as a shell command. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rank, size, sum;
  char host[256];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  gethostname(host, sizeof host);
  printf("rank %d of %d on %s sum %d\n", rank, size, host, sum);
  fflush(stdout);
  /* MPICH 4.0 over UCX's TCP can hang when one rank finalizes while another is still in an MPI call.
     So the command must make the ranks meet outside MPI, and no MPI call but the last may follow it. */
  int failed = argc > 1 && system(argv[1]) != 0;
  MPI_Finalize();
  return failed;
}
