/** The build and the tests import shell files as text. */
declare module '*.sh' {
  const text: string;
  export default text;
}
