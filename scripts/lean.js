import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';

/**
 * Keeps dependencies from doing more than costep needs.
 * @type {import('esbuild').Plugin}
 */
export const leanDependencies = {
  name: 'lean-dependencies',
  setup(build) {
    // string-width loads Unicode tables on import, and only help and the spinner ever measure text.
    build.onResolve({ filter: /^string-width$/ }, ({ namespace, resolveDir }) =>
      namespace === 'lazy' ? undefined : { path: resolveDir, namespace: 'lazy' },
    );
    build.onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => ({
      contents: "export default (text, options) => require('string-width').default(text, options);",
      resolveDir: path,
    }));
    // yaml's build for Node.js looks up LOG_TOKENS and LOG_STREAM at every token, and prints it if a user has one set.
    build.onResolve({ filter: /^yaml$/ }, () => ({ path: resolve('node_modules/yaml/browser/index.js') }));
    build.onLoad(
      { filter: /yaml[\\/]browser[\\/].*[\\/](lexer|parser|Node|Pair|Collection)\.js$/ },
      ({ path }) => ({
        contents: withPlainFields(withoutGenerators(readFileSync(path, 'utf8'))),
      }),
    );
    // cosmiconfig only finds the settings' file. costep reads it as data, so the loaders that execute files stay out.
    build.onLoad({ filter: /cosmiconfig[\\/]dist[\\/]loaders\.js$/ }, () => ({ contents: '' }));
  },
};

/**
 * yaml hands each token up through a stack of generators, which takes longer than parsing it. This turns them
 * into plain methods that fill one list, which `lex` or `parse` returns.
 * @param {string} source
 */
function withoutGenerators(source) {
  return source
    .replace(
      /^ {4}\*(lex|parse)\(/m,
      '$1(...args) { this.made = []; this.fill(...args); return this.made; } fill(',
    )
    .replace(/^ {4}\*(?=\w)/gm, '')
    .replaceAll('yield* ', '')
    .replaceAll('yield ', 'this.made[this.made.length] = ');
}

/**
 * To hide a field of every node, or to delete one, takes V8 off its fast path. costep only reads the nodes.
 * @param {string} source
 */
function withPlainFields(source) {
  return source
    .replace(/Object\.defineProperty\(this, (\S+), \{\s*value: (\w+)[^}]*\}\)/g, 'this[$1] = $2')
    .replace(/\bdelete (\w+\.\w+);/g, '$1 = undefined;');
}
