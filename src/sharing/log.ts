// Who holds which steps is a log of numbered files that never change. To add entry n, a run reads all before it,
// writes a file under a name of its own, and hard-links that to n. The file server lets one link succeed, so a
// stale cache can only lose a race. A name is opened only once it is known to be there, since NFS remembers a miss.

import { digest } from '../base/digest.ts';
import { errorCode, reasonOf } from '../base/errors.ts';
import { minOf, range } from '../base/lists.ts';
import { Holdings, SHARE_FORMAT, type ShareEntry, type ShareListener } from './entries.ts';

/** Each rejects with an error that has the system's `code`. */
export interface LogFiles {
  /** It may lack what other nodes have added lately. */
  list(folder: string): Promise<string[]>;
  read(file: string): Promise<string>;
  /** Makes a new file, and settles once other nodes can read it. */
  write(file: string, text: string): Promise<void>;
  /** It may reject although the link was made, as when a request was sent twice. */
  link(file: string, name: string): Promise<void>;
  makeFolder(folder: string): Promise<void>;
  /** A file or a whole folder. */
  remove(path: string): Promise<void>;
}

export interface LogPorts {
  files: LogFiles;
  sleep(seconds: number): Promise<void>;
  /** From 0 to 1. */
  random(): number;
}

/** The log cannot be read, or added to. */
export class LogFault extends Error {
  constructor(
    readonly kind: 'unreadable' | 'unwritable' | 'damaged' | 'missing' | 'later-release',
    readonly path: string,
    readonly reason = '',
  ) {
    super(`${path}: ${kind}`);
  }
}

/** A run lists only the folder that the next entry belongs in. */
const ENTRIES_A_FOLDER = 100;
/** What all the entries before its folder add up to, so that a new run need not read them. */
const STATE_FILE = 'state';
const KEPT_FOLDERS = 30;
const BACK_OFF = { firstSeconds: 0.005, mostSeconds: 0.5 };
/** Longer than NFS remembers a missing name. */
const MOST_HIDDEN_SECONDS = 90;

export class ShareLog {
  readonly holdings = new Holdings();
  /** The number of the first entry that has not been read. */
  private next = 0;
  private drafts = 0;
  private chores = Promise.resolve();

  constructor(
    readonly folder: string,
    private readonly ports: LogPorts,
  ) {}

  /** Reads the log as far as it goes, and tells nobody of it. It writes nothing. */
  async open(): Promise<void> {
    this.holdings.load();
    this.next = 0;
    const parts = (await this.parts()).sort((a, b) => b - a);
    for (const part of parts) {
      const folder = `${this.folder}/${part}`;
      if (part > 0 && !(await this.list(folder))?.includes(STATE_FILE)) continue;
      if (part > 0) this.holdings.load(await this.read(`${folder}/${STATE_FILE}`));
      this.next = part * ENTRIES_A_FOLDER;
      return this.catchUp();
    }
    if (parts.length > 0) throw new LogFault('missing', `${this.folder}/0`);
  }

  /** Reads the entries that have been added. */
  async catchUp(listener?: ShareListener): Promise<void> {
    do {
      const folder = this.folderOf(this.next);
      const names = await this.list(folder);
      if (!names && this.next === 0) return;
      if (!names) throw new LogFault('missing', folder);
      const last = Math.max(this.next - 1, ...names.filter((name) => /^\d+$/.test(name)).map(Number));
      if (last < this.next) return;
      // All before the last that is listed are there, whether or not the listing has them.
      const numbers = range(Math.min(last - this.next + 1, ENTRIES_A_FOLDER), this.next);
      const entries = await Promise.all(numbers.map((number) => this.read<ShareEntry>(this.pathOf(number))));
      for (const entry of entries) this.holdings.apply(entry, this.next++, listener);
    } while (this.next % ENTRIES_A_FOLDER === 0);
  }

  /**
   * Adds and returns the entry that `build` gives once all before it are known, if it gives one. It is called again
   * after each race that is lost. The entry becomes visible only after `prepare` has settled.
   */
  async append(
    build: () => ShareEntry | undefined,
    listener: ShareListener,
    prepare: () => Promise<void>,
  ): Promise<ShareEntry | undefined> {
    for (let losses = 0; ; losses++) {
      await this.catchUp(listener);
      const entry = build();
      if (!entry) return undefined;
      const winner = await this.race(entry, prepare());
      this.holdings.apply(winner, this.next++, listener);
      if (winner === entry && this.next % ENTRIES_A_FOLDER === 0) this.closeFolder(entry.run);
      if (winner === entry) return entry;
      const most = Math.min(BACK_OFF.mostSeconds, BACK_OFF.firstSeconds * 2 ** losses);
      await this.ports.sleep(most * this.ports.random());
    }
  }

  /** Settles once its drafts are removed. */
  close(): Promise<void> {
    return this.chores;
  }

  /** Returns the entry that has got the next number. */
  private async race(entry: ShareEntry, ready: Promise<void>): Promise<ShareEntry> {
    const { files } = this.ports;
    const [path, text] = [this.pathOf(this.next), textOf(entry)];
    const draft = this.draftIn(this.folderOf(this.next), entry.run);
    try {
      await Promise.all([this.makeFolders().then(() => files.write(draft, text)), ready]);
      const found = await files.link(draft, path).then(
        () => text,
        (error) => this.winnerAt(path, error),
      );
      // No other run's entry has this one's ID in it as its writer.
      return found === text ? entry : parsed<ShareEntry>(found, path);
    } catch (error) {
      if (!errorCode(error)) throw error;
      if (isGone(error)) throw new LogFault('missing', this.folderOf(this.next), reasonOf(error));
      throw new LogFault('unwritable', path, reasonOf(error));
    } finally {
      this.later(files.remove(draft));
    }
  }

  /** A folder is made before the entry that leads to it, and never again once it has been removed. */
  private async makeFolders(): Promise<void> {
    const { files } = this.ports;
    const parts = this.next === 0 ? await this.parts() : undefined;
    if (parts && (parts.length === 0 || parts.includes(0))) await files.makeFolder(this.folderOf(0));
    if ((this.next + 1) % ENTRIES_A_FOLDER === 0) await files.makeFolder(this.folderOf(this.next + 1));
  }

  /** Leaves the state for new runs, and removes the old folders that every member has read. */
  private closeFolder(run: string): void {
    const { files } = this.ports;
    const [folder, text] = [this.folderOf(this.next), textOf(this.holdings.save())];
    const draft = this.draftIn(folder, run);
    const slowest = minOf(this.holdings.members.values(), ({ wroteLast }) => wroteLast);
    const firstKept = Math.min(
      Math.floor(slowest / ENTRIES_A_FOLDER),
      this.next / ENTRIES_A_FOLDER - KEPT_FOLDERS,
    );
    const work = async () => {
      await files.write(draft, text);
      await files.link(draft, `${folder}/${STATE_FILE}`).finally(() => files.remove(draft));
      const old = (await this.parts()).filter((part) => part < firstKept).sort((a, b) => a - b);
      for (const part of old) await files.remove(`${this.folder}/${part}`);
    };
    this.later(work());
  }

  /** Nothing depends on it. */
  private later(chore: Promise<void>): void {
    const [earlier, done] = [this.chores, chore.catch(() => {})];
    this.chores = earlier.then(() => done);
  }

  private async parts(): Promise<number[]> {
    return ((await this.list(this.folder)) ?? []).filter((name) => /^\d+$/.test(name)).map(Number);
  }

  private async list(folder: string): Promise<string[] | undefined> {
    return this.ports.files.list(folder).catch((error) => {
      if (isGone(error)) return undefined;
      throw new LogFault('unreadable', folder, reasonOf(error));
    });
  }

  private async read<T>(path: string): Promise<T> {
    const text = await this.ports.files.read(path).catch((error) => {
      throw new LogFault(errorCode(error) === 'ENOENT' ? 'missing' : 'unreadable', path, reasonOf(error));
    });
    return parsed<T>(text, path);
  }

  /** What is there after a link has failed. Where the server has said that a file is, this node may remember otherwise. */
  private async winnerAt(path: string, failure: unknown): Promise<string> {
    for (let seconds = 0; ; seconds++) {
      try {
        return await this.ports.files.read(path);
      } catch (error) {
        if (errorCode(failure) !== 'EEXIST') throw failure;
        if (errorCode(error) !== 'ENOENT' || seconds >= MOST_HIDDEN_SECONDS) throw error;
        await this.ports.sleep(1);
      }
    }
  }

  private draftIn(folder: string, run: string): string {
    return `${folder}/.${run}-${this.drafts++}`;
  }

  private folderOf(number: number): string {
    return `${this.folder}/${Math.floor(number / ENTRIES_A_FOLDER)}`;
  }

  private pathOf(number: number): string {
    return `${this.folderOf(number)}/${number}`;
  }
}

function isGone(error: unknown): boolean {
  return errorCode(error) === 'ENOENT' || errorCode(error) === 'ESTALE';
}

function textOf(content: object): string {
  return `${JSON.stringify({ format: SHARE_FORMAT, sum: digest(content), content })}\n`;
}

function parsed<T>(text: string, path: string): T {
  let file: { format?: number; sum?: string; content?: T } | null;
  try {
    file = JSON.parse(text);
  } catch {
    throw new LogFault('damaged', path);
  }
  if ((file?.format ?? 0) > SHARE_FORMAT) throw new LogFault('later-release', path);
  if (!file?.content || file.sum !== digest(file.content)) throw new LogFault('damaged', path);
  return file.content;
}
