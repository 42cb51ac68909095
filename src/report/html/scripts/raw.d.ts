/** A file's text. The suffix is Vite's, for the tests; the build goes by `with { type: 'text' }`. */
declare module '*?raw' {
  const text: string;
  export default text;
}
