import { expect, test } from 'vitest';
import { storageByMounts } from '../../src/run/requeue/folder.ts';

const mountInfo = (mounts: string) =>
  ['/=ext4', ...mounts.split(' ').filter(Boolean)]
    .map((mount, id) => `${id} 1 0:${id} / ${mount.replace('=', ' rw,relatime shared:1 - ')} source rw\n`)
    .join('');

test.each([
  ['/home/alice/run', '/tmp=tmpfs', 'shared'],
  ['/tmpdata/run', '/tmp=tmpfs', 'shared'],
  ['/tmp/run', '/tmp=tmpfs', 'node-local'],
  ['/tmp', '/tmp=tmpfs', 'node-local'],
  ['/tmp/run', '', 'doubtful'],
  ['/tmp/run', '/tmp=nfs4', 'shared'],
  ['/tmp/run', '/tmp=nfs4 /tmp=tmpfs', 'node-local'],
  ['/tmp/my scratch/run', '/tmp=tmpfs /tmp/my\\040scratch=lustre', 'shared'],
  ['/tmp/scratch2/run', '/tmp=tmpfs /tmp/scratch=lustre', 'node-local'],
  ['/tmp/view/run', '/tmp=tmpfs /tmp/view=fuse.bindfs', 'shared'],
  ['/tmp/view/run', '/tmp=tmpfs /tmp/view=tmpfs', 'doubtful'],
])('%s with the mounts "%s" is %s', (path, mounts, kind) => {
  expect(storageByMounts(path, ['/tmp', '/dev/shm'], mountInfo(mounts)).kind).toBe(kind);
});
