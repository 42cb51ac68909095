// The entries of the share log, and what they add up to: which runs share steps, and which holds each.
import type { Header, Inputs, Outcome } from '../record/entries.ts';

/** Raise it for any change that an older release would misread. */
export const SHARE_FORMAT = 1;

/** A run that shares steps. */
export interface Member extends Pick<Header, 'host' | 'process' | 'pidNamespace' | 'job' | 'array'> {
  run: string;
  /** Its journal. */
  file: string;
}

/** How a step has ended for good. */
export interface SharedEnd extends Pick<Inputs, 'files'> {
  /** The same for the steps that runs have in common. */
  id: string;
  claim?: string;
  /** Absent for a plain success. */
  outcome?: Outcome;
  follows?: string;
  /** How many steps it came after. */
  needs?: number;
}

/** Its parts take effect in the order in which they stand here. */
export interface ShareEntry {
  run: string;
  joins?: Member;
  /** Runs that are dead, with the ends that only their journals had. Their other steps are free again. */
  dead?: { run: string; ended: SharedEnd[]; saved: string[] }[];
  ended?: SharedEnd[];
  /** Steps that it gives back, and those of them that have saved work to go on from. */
  gave?: string[];
  saved?: string[];
  /** Names by ID. */
  took?: Record<string, string>;
  /** It gives back all that it still holds. */
  leaves?: true;
}

export interface HoldingsState {
  members: (Member & { joinedWith: number; wroteLast: number })[];
  held: [id: string, run: string, name: string][];
  formerJournals: string[];
}

/** What an entry has changed. */
export interface ShareListener {
  taken(id: string, name: string, by: Member): void;
  freed(id: string, hasSaved: boolean): void;
  ended(end: SharedEnd, by: Member): void;
  /** Called before its steps are freed. */
  died(member: Member): void;
}

const MOST_FORMER_JOURNALS = 1000;

export class Holdings {
  readonly members = new Map<string, HoldingsState['members'][number]>();
  readonly holders = new Map<string, { run: string; name: string }>();
  /** Of runs that have left lately, which a folder's listing may not show yet. */
  private formerJournals: string[] = [];

  get journals(): string[] {
    return [...this.formerJournals, ...[...this.members.values()].map(({ file }) => file)];
  }

  save(): HoldingsState {
    const held = [...this.holders].map(([id, { run, name }]): HoldingsState['held'][number] => [
      id,
      run,
      name,
    ]);
    return { members: [...this.members.values()], held, formerJournals: this.formerJournals };
  }

  load({ members, held, formerJournals }: HoldingsState): void {
    for (const member of members) this.members.set(member.run, member);
    for (const [id, run, name] of held) this.holders.set(id, { run, name });
    this.formerJournals = formerJournals;
  }

  heldBy(run: string): string[] {
    return [...this.holders].flatMap(([id, holder]) => (holder.run === run ? [id] : []));
  }

  apply(entry: ShareEntry, number: number, listener: ShareListener): void {
    if (entry.joins) this.members.set(entry.run, { ...entry.joins, joinedWith: number, wroteLast: number });
    const writer = this.members.get(entry.run);
    if (!writer) return;
    writer.wroteLast = number;
    for (const { run, ended, saved } of entry.dead ?? []) {
      const member = this.members.get(run);
      if (!member) continue;
      this.end(ended, member, listener);
      listener.died(member);
      this.remove(member, saved, listener);
    }
    this.end(entry.ended ?? [], writer, listener);
    this.free(entry.gave ?? [], entry.saved, listener);
    for (const [id, name] of Object.entries(entry.took ?? {})) {
      this.holders.set(id, { run: entry.run, name });
      listener.taken(id, name, writer);
    }
    if (entry.leaves) this.remove(writer, entry.saved, listener);
  }

  private end(ends: SharedEnd[], by: Member, listener: ShareListener): void {
    for (const end of ends) {
      if (this.holders.get(end.id)?.run !== by.run) continue;
      this.holders.delete(end.id);
      listener.ended(end, by);
    }
  }

  private free(ids: string[], saved: string[] | undefined, listener: ShareListener): void {
    const withWork = new Set(saved);
    for (const id of ids) {
      this.holders.delete(id);
      listener.freed(id, withWork.has(id));
    }
  }

  private remove({ run, file }: Member, saved: string[] | undefined, listener: ShareListener): void {
    this.members.delete(run);
    this.formerJournals = [...this.formerJournals.filter((one) => one !== file), file].slice(
      -MOST_FORMER_JOURNALS,
    );
    this.free(this.heldBy(run), saved, listener);
  }
}
