/** cosmiconfig ships this class without its types. */
declare module 'cosmiconfig/dist/ExplorerSync.js' {
  import type { PublicExplorerSync } from 'cosmiconfig';
  import type { InternalOptionsSync } from 'cosmiconfig/dist/types.js';

  export const ExplorerSync: new (options: InternalOptionsSync) => PublicExplorerSync;
}
