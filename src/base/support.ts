/** `{db.host}` or `{db.port}`, but not `${db.port}`. */
export const ADDRESS = /(?<!\$)\{([^{}]+)\.(host|port)\}/g;

/** A service or a setup step. It is never done: each job runs its own, for the steps that use it. */
export function isSupport({ options }: { options: { service?: boolean; setup?: boolean } }): boolean {
  return Boolean(options.service || options.setup);
}
