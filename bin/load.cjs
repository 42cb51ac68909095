const { createHash } = require('node:crypto');
const { readFileSync, writeFileSync } = require('node:fs');
const { dirname, join } = require('node:path');
const { Script } = require('node:vm');

const BUNDLE = join(__dirname, '..', 'dist', 'costep.cjs');
/** A hash of the bundle and the code, then the code that V8 compiled. */
const CACHE = join(dirname(BUNDLE), 'costep.cache');
const HASH_BYTES = 20;

/** Compiles the bundle. V8 takes the cache of the build when it is the same V8, and otherwise ignores it. */
function load() {
  const bundle = readFileSync(BUNDLE);
  const source = `(function (require, __filename) {${bundle.toString('latin1')}\n})`;
  const script = new Script(source, { filename: BUNDLE, cachedData: cachedCodeOf(bundle) });
  return {
    script,
    run: () => script.runInThisContext()(require, BUNDLE),
    saveCache() {
      const code = script.createCachedData();
      writeFileSync(CACHE, Buffer.concat([hashOf(bundle, code), code]));
    },
  };
}

/**
 * V8 compares only the source's length, and trusts the code: it would run a stale cache, and crash on a damaged one.
 * @param {Buffer} bundle
 */
function cachedCodeOf(bundle) {
  try {
    const saved = readFileSync(CACHE);
    const code = saved.subarray(HASH_BYTES);
    return hashOf(bundle, code).equals(saved.subarray(0, HASH_BYTES)) ? code : undefined;
  } catch {
    return undefined;
  }
}

/**
 * It guards against accidents only, so the fastest hash serves.
 * @param {Buffer} bundle
 * @param {Buffer} code
 */
function hashOf(bundle, code) {
  return createHash('sha1').update(bundle).update(code).digest();
}

module.exports = { load };
