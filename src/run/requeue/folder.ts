import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { isFolder, isWithin, readIfThere } from '../../base/files.ts';
import { say } from '../../base/voice.ts';

/** `root` is a folder such as /tmp, which is usually each node's own or emptied after a job. */
export type Storage = { kind: 'shared' } | { kind: 'node-local' | 'doubtful'; root: string };

const NETWORK_TYPES =
  /^(nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|pvfs2|dvs|gfs2|ocfs2|fuse(\..*)?)$/;
const MEMORY_TYPES = /^(tmpfs|ramfs)$/;

/** A requeued job may start on another node, and must find the record there. */
export function checkRequeueFolder(folder: string): void {
  const storage = storageOf(folder);
  const repair = 'Choose a shared folder with --run-dir.';
  if (storage.kind === 'node-local')
    throw new Refusal(
      `--requeue: the run record would be in this node's own ${storage.root}, where the next job would not find it. ${repair}`,
    );
  if (storage.kind === 'doubtful')
    say(
      `--requeue: the run record is under ${storage.root}, on a local disk. If the next job does not find it there, that job runs every step again. ${repair}`,
    );
}

/** Whether other nodes are likely to see this folder, which need not exist yet. */
export function storageOf(folder: string): Storage {
  let known = folder;
  while (!isFolder(known)) known = dirname(known);
  const path = join(realpathSync(known), folder.slice(known.length));
  const roots = ['/tmp', '/dev/shm', process.env.SLURM_TMPDIR || '/tmp'];
  return storageByMounts(path, roots, readIfThere('/proc/self/mountinfo') ?? '');
}

export function storageByMounts(path: string, scratchRoots: string[], mountInfo: string): Storage {
  const root = scratchRoots.find((one) => isWithin(path, one));
  const mount = root && mountOf(path, mountInfo);
  if (!root || (mount && NETWORK_TYPES.test(mount.type))) return { kind: 'shared' };
  // What is mounted below the root was put there on purpose, and may be a container's view of anything.
  const isMemory = mount && MEMORY_TYPES.test(mount.type) && isWithin(root, mount.point);
  return { kind: isMemory ? 'node-local' : 'doubtful', root };
}

/** The nearest mount above a path. Of several on one point, the last hides the others. */
function mountOf(path: string, mountInfo: string): { point: string; type: string } | undefined {
  const mounts = [...mountInfo.matchAll(/^(?:\S+ ){4}(\S+) .*? - (\S+)/gm)].map(
    ([, point = '', type = '']) => ({
      point: point.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))),
      type,
    }),
  );
  const above = mounts.filter(({ point }) => isWithin(path, point));
  return above.sort((a, b) => a.point.length - b.point.length).at(-1);
}
