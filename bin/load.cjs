const { existsSync, readFileSync } = require('node:fs');
const { dirname, join } = require('node:path');
const { Script } = require('node:vm');

const BUNDLE = join(__dirname, '..', 'dist', 'costep.cjs');
const CACHE = join(dirname(BUNDLE), 'costep.cache');

/** Compiles the bundle. V8 takes the cache of the build when it is the same V8, and otherwise ignores it. */
function load() {
  const source = `(function (require, __filename) {${readFileSync(BUNDLE, 'latin1')}\n})`;
  const cachedData = existsSync(CACHE) ? readFileSync(CACHE) : undefined;
  const script = new Script(source, { filename: BUNDLE, cachedData });
  return { script, run: () => script.runInThisContext()(require, BUNDLE) };
}

module.exports = { CACHE, load };
