/** What every cluster's nodes have: glibc, and GCC's C++ and support libraries. */
const EVERYWHERE = /^(linux-(vdso|gate)|ld-linux[\w-]*|ld64|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s))\.so/;

/**
 * The shared libraries in `ldd`'s output that a compute node may lack.
 * @param {string} lddOutput
 */
export function unusualLibraries(lddOutput) {
  const names = [...lddOutput.matchAll(/^\s*(?:\S*\/)?(\S+\.so\S*)/gm)].map(([, name = '']) => name);
  return names.filter((name) => !EVERYWHERE.test(name));
}
