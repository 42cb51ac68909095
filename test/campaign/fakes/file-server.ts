import { basename, dirname } from 'node:path';
import type { LogFiles } from '../../../src/sharing/log.ts';
import type { JumpingClock } from './clock.ts';

export interface ServerWays {
  /** The seconds of one request, which with `jitters` is only their mean. */
  latency: number;
  jitters: boolean;
  cacheSeconds: number;
  /** The part of the links that are made, and yet answered with an error. */
  repeats: number;
}

const failure = (code: string) => Object.assign(new Error(`${code}: ${code.toLowerCase()}, call`), { code });
const NEVER = () => new Promise(() => {});

/** A file server as NFS shows it: slow, with a cache on each node, and with requests that arrive twice. */
export class FileServer {
  /** The files of each folder, by name. */
  readonly folders = new Map<string, Map<string, string>>();
  operations = 0;
  /** The code with which every write fails. */
  writeFault?: string;

  constructor(
    private readonly clock: JumpingClock,
    private readonly random: () => number,
    private readonly ways: ServerWays,
  ) {}

  get fileCount() {
    return [...this.folders.values()].reduce((count, files) => count + files.size, 0);
  }

  fileAt(path: string) {
    return this.folders.get(dirname(path))?.get(basename(path));
  }

  put(path: string, text: string) {
    const files = this.folders.get(dirname(path));
    if (!files || this.writeFault) throw failure(this.writeFault ?? 'ENOENT');
    files.set(basename(path), text);
  }

  /** Once `node.isDead`, a request may still arrive, and no answer does. */
  filesFor(node: { isDead: boolean; operations: number }): LogFiles {
    const { clock, ways, random } = this;
    const [listings, misses] = [new Map(), new Map()];
    const request = async <T>(serve: () => T, trips = 1) => {
      if (node.isDead) await NEVER();
      this.operations += trips;
      node.operations += trips;
      const seconds = trips * ways.latency * (ways.jitters ? 2 * random() : 1);
      await clock.sleep(seconds / 2);
      try {
        return serve();
      } finally {
        await clock.sleep(seconds / 2);
        if (node.isDead) await NEVER();
      }
    };
    return {
      list: (folder) =>
        request(() => {
          if (!(listings.get(folder)?.until > clock.now()))
            listings.set(folder, {
              names: this.namesIn(folder),
              until: clock.now() + random() * ways.cacheSeconds,
            });
          if (!listings.get(folder).names) throw failure('ENOENT');
          return listings.get(folder).names;
        }),
      read: (file) =>
        request(() => {
          const text = misses.get(file) > clock.now() ? undefined : this.fileAt(file);
          if (text !== undefined) return text;
          if (!(misses.get(file) > clock.now())) misses.set(file, clock.now() + ways.cacheSeconds);
          throw failure('ENOENT');
        }),
      // The write and the sync are a request each.
      write: (file, text) => request(() => this.put(file, text), 2),
      link: (file, name) =>
        request(() => {
          if (this.fileAt(name) !== undefined) throw failure('EEXIST');
          const text = this.fileAt(file);
          if (text === undefined) throw failure('ENOENT');
          this.put(name, text);
          if (random() < ways.repeats) throw failure(random() < 0.5 ? 'EEXIST' : 'EIO');
        }),
      makeFolder: (folder) =>
        request(() => {
          if (!this.folders.has(folder)) this.folders.set(folder, new Map());
          listings.delete(folder);
        }),
      remove: (path) =>
        request(() => {
          this.folders.delete(path);
          this.folders.get(dirname(path))?.delete(basename(path));
        }),
    };
  }

  private namesIn(folder: string) {
    const files = this.folders.get(folder);
    if (files) return [...files.keys()];
    const inside = [...this.folders.keys()]
      .filter((path) => dirname(path) === folder)
      .map((path) => basename(path));
    return inside.length > 0 ? inside : undefined;
  }
}
