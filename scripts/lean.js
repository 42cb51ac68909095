/**
 * Keeps two dependencies from slowing every start.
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
    // cosmiconfig only finds the settings' file. costep reads it as data, so the loaders that execute files stay out.
    build.onLoad({ filter: /cosmiconfig[\\/]dist[\\/]loaders\.js$/ }, () => ({ contents: '' }));
  },
};
