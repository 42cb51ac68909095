import { linkSync } from 'node:fs';
import { orUndefined } from './errors.ts';

/**
 * Call it before reading a file that another node appends to. NFS asks the server when a file is opened, but FUSE
 * ends a read at the size that it remembers. To create a name makes either look it up, and this link cannot succeed.
 */
export function forgetCachedSize(path: string): void {
  orUndefined(() => linkSync(path, path));
}
