import { groupBy } from '../../base/lists.ts';
import { bashCommand, quote } from '../../base/shell.ts';
import { forContainers } from '../../launchers/environment.ts';
import type { RunSpec } from '../../launchers/launcher.ts';
import { execWithUsersOptions } from '../../launchers/step-command.ts';
import type { Daemon } from './daemon.ts';

/**
 * The words in front of a rank's command that make it a client of its own GPU's daemon. By then its launcher has told it
 * that GPU. A daemon numbers its GPUs anew, so only a UUID names the same one for both.
 */
export function clientWords(
  { placement, env, watched }: RunSpec,
  daemons: readonly Daemon[],
  run: string,
): string[] {
  const byHost = groupBy(daemons, ({ host }) => host);
  const cases = daemons.map(({ host, uuid, entry, state }) => {
    const { gpuMiB } = placement.shares.find((share) => share.host === host) ?? {};
    const variables = forContainers({
      CUDA_VISIBLE_DEVICES: uuid,
      CUDA_MPS_PIPE_DIRECTORY: state?.pipe ?? '',
      ...(gpuMiB ? { CUDA_MPS_PINNED_DEVICE_MEM_LIMIT: `0=${gpuMiB}M` } : {}),
    });
    const words = Object.entries(variables).map(([name, value]) => `${name}=${quote(value)}`);
    const node = byHost.size > 1 ? quote(host.replace(/\..*/, '')) : '*';
    const gpu = byHost.get(host)?.length === 1 ? '*' : quote(entry);
    const mark = `{ echo >${quote(`${state?.folder}/rank.${run}.${watched.claim}.`)}$$; } 2>/dev/null`;
    return `${node}/${gpu}) export COSTEP_GPU=0 ${words.join(' ')}; ${mark};;`;
  });
  const script = [
    '_costep_host=${SLURMD_NODENAME:-$HOSTNAME} _costep_gpus=(${CUDA_VISIBLE_DEVICES//,/ })',
    `case \${_costep_host%%.*}/\${_costep_gpus[\${COSTEP_GPU:-0}]} in ${cases.join(' ')} esac`,
    execWithUsersOptions(env, '"$@"'),
  ];
  return bashCommand(script.join('; '), 'costep');
}
