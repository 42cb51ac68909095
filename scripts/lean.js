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
    // cosmiconfig only finds the settings' file. costep reads it as data, so the loaders that execute files stay out.
    build.onLoad({ filter: /cosmiconfig[\\/]dist[\\/]loaders\.js$/ }, () => ({ contents: '' }));
  },
};
