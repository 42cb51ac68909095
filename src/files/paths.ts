import { resolve } from 'node:path';

const NEEDS_RESOLVING = /^\/|(^|\/)\.\.?(\/|$)|\/\/|\/$|^$/;

/** A path in a step's folder as the records have it: from the run's folder if it lies there, and else whole. */
export function pathIn(folder: string | undefined, path: string): string {
  const joined = folder === undefined || path.startsWith('/') ? path : `${folder}/${path}`;
  if (!NEEDS_RESOLVING.test(joined)) return joined;
  const [whole, cwd] = [resolve(joined), process.cwd()];
  if (whole === cwd) return '.';
  return whole.startsWith(`${cwd}/`) ? whole.slice(cwd.length + 1) : whole;
}

/** Whether it is the run's folder, or one above that. */
export function holdsRun(path: string): boolean {
  return path === '.' || path === '/' || process.cwd().startsWith(`${path}/`);
}
