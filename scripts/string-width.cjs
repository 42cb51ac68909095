// Stands for string-width in the bundle. That package takes 30 ms to load, and yargs needs it only to print help.
/** @type {typeof import('string-width').default} */
module.exports = (text, options) => require('../node_modules/string-width/index.js').default(text, options);
