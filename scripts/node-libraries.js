import { basename } from 'node:path';

/** What every cluster's nodes have: glibc, and GCC's C++ and support libraries. */
const EVERYWHERE = /^(ld-linux[\w-]*|ld64|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s))\.so/;

/**
 * Sorts the shared libraries in `ldd`'s output. `own` are the paths of those that Node.js finds under its `prefix`,
 * and `unusual` the names of the system's that a compute node may lack.
 * @param {string} lddOutput
 * @param {string} prefix
 */
export function librariesIn(lddOutput, prefix) {
  const paths = [...lddOutput.matchAll(/=> (\/.*) \(0x/g)].map(([, path = '']) => path);
  const own = paths.filter((path) => path.startsWith(`${prefix}/bin/../lib/`));
  const others = paths.filter((path) => !own.includes(path)).map((path) => basename(path));
  return { own, unusual: others.filter((name) => !EVERYWHERE.test(name)) };
}
