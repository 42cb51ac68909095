import { join } from 'node:path';

/** npm runs its scripts from the project's root. */
export const PROJECT = process.cwd();
export const COSTEP = join(PROJECT, 'bin/costep.cjs');
