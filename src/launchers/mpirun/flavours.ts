import { ask } from '../../base/tool.ts';
import { shown } from '../../base/words.ts';

export const FLAVOURS = ['openmpi4', 'openmpi5', 'mpich', 'intel'] as const;
export type MpiFlavour = (typeof FLAVOURS)[number];

/** A fault `isLasting` when mpirun has answered, so that asking again would not help. */
export type Identified = { flavour: MpiFlavour } | { fault: string; isMissing?: boolean; isLasting?: true };

/** Asks an mpirun which MPI it belongs to. */
export async function identifyMpirun(program: string): Promise<Identified> {
  const answer = await ask(program, ['--version'], { timeoutMs: 10_000 });
  if (!answer.ok) return { fault: answer.reason, isMissing: answer.missing };
  const flavour = flavourOf(answer.text);
  if (flavour) return { flavour };
  const first = shown(answer.text.trim().split('\n')[0] ?? '');
  const fault = `${program} --version says ${first}, which is none of Open MPI 4 or 5, MPICH and Intel MPI`;
  return { fault, isLasting: true };
}

/** Reads `mpirun --version`. */
export function flavourOf(version: string): MpiFlavour | undefined {
  if (/Intel\(R\) MPI/.test(version)) return 'intel';
  if (/HYDRA build details/.test(version)) return 'mpich';
  const major = Number(/\((?:Open MPI|OpenRTE)\) (\d+)\./.exec(version)?.[1]);
  if (major >= 5) return 'openmpi5';
  return major === 4 ? 'openmpi4' : undefined;
}

/** The others start their ranks with Hydra. */
export function isOpenMpi(flavour: string): boolean {
  return flavour.startsWith('openmpi');
}

/** Words of bash that give a rank's number, and its number on its node. */
export function rankWords(flavour: string): [global: string, local: string] {
  return isOpenMpi(flavour)
    ? ['$OMPI_COMM_WORLD_RANK', '$OMPI_COMM_WORLD_LOCAL_RANK']
    : ['$PMI_RANK', '$MPI_LOCALRANKID'];
}
