// The entries of the share log, and what they add up to: which runs share steps, and which holds each.
import { isLaterJob } from '../campaign/arrays.ts';
import { jobNameOf } from '../campaign/results.ts';
import type { Follows, Header, Inputs, Outcome } from '../record/entries.ts';

/** Raise it for any change that an older release would misread. */
export const SHARE_FORMAT = 2;

/** A run that shares steps. */
export interface Member extends Pick<Header, 'host' | 'process' | 'pidNamespace' | 'job' | 'array'> {
  run: string;
  /** Its journal. */
  file: string;
  /** When it joined. */
  since?: number;
  /** Its step file or table, or else the hash of its list. */
  campaign?: string;
  /** A hash of the IDs of all its steps. */
  request?: string;
  /** It is a job of `costep submit`, which may start long after it was asked for. */
  isSubmitted?: true;
}

/** By ID: the names and files that a step takes up, with spaces between them. Empty for its key alone. */
export type Places = Record<string, string>;

/** How a step has ended for good. */
export interface SharedEnd {
  /** The same for the steps that runs have in common. */
  id: string;
  claim?: string;
  /** Absent for a plain success. */
  outcome?: Outcome;
  follows?: Follows | null;
  inputs?: Inputs;
  /** With `inputs`: when it was launched. */
  launchedAt?: number;
}

/** A run that is dead, with the ends that only its journal had. Its other steps are free again. */
export interface Death {
  run: string;
  ended: SharedEnd[];
}

/** Its parts take effect in the order in which they stand here. */
export interface ShareEntry {
  run: string;
  /** By the campaign's clock. */
  at?: number;
  joins?: Member;
  /** The steps of a run that joins others with other steps: those that it will run, and those that it found done. */
  asks?: { open: Places; done: Places };
  dead?: Death[];
  ended?: SharedEnd[];
  /** Steps that it gives back. */
  gave?: string[];
  took?: Places;
  /** It gives back all that it still holds. */
  leaves?: true;
}

type JoinedMember = Member & { joinedWith: number; wroteLast: number };

export interface HoldingsState {
  members: JoinedMember[];
  held: (readonly [id: string, run: string, places: string])[];
  formerJournals: string[];
}

/** What an entry has changed. */
export interface ShareListener {
  /** Called first for each entry. */
  read(entry: ShareEntry, by: Member): void;
  taken(id: string, places: string, by: Member): void;
  freed(id: string): void;
  ended(end: SharedEnd, by: Member): void;
  /** Called before its steps are freed. */
  died(member: Member): void;
}

const MOST_FORMER_JOURNALS = 1000;

/** "job 12_3", or without Slurm "process 4711". */
export function memberName(member: Pick<Member, 'job' | 'array' | 'process'>): string {
  return member.job ? `job ${jobNameOf(member)}` : `process ${Number.parseInt(member.process, 10)}`;
}

export class Holdings {
  readonly members = new Map<string, JoinedMember>();
  readonly holders = new Map<string, { run: string; places: string }>();
  /** Of runs that have left lately, which a folder's listing may not show yet. */
  private formerJournals: string[] = [];

  get journals(): string[] {
    return [...this.formerJournals, ...[...this.members.values()].map(({ file }) => file)];
  }

  save(): HoldingsState {
    const held = [...this.holders].map(([id, { run, places }]) => [id, run, places] as const);
    return { members: [...this.members.values()], held, formerJournals: this.formerJournals };
  }

  load(
    { members, held, formerJournals }: HoldingsState = { members: [], held: [], formerJournals: [] },
  ): void {
    this.members.clear();
    this.holders.clear();
    for (const member of members) this.members.set(member.run, member);
    for (const [id, run, places] of held) this.holders.set(id, { run, places });
    this.formerJournals = formerJournals;
  }

  holderOf(id: string): Member | undefined {
    return this.members.get(this.holders.get(id)?.run ?? '');
  }

  /** Whether a member was asked for after another. Jobs of `costep submit` may join in any order. */
  isLater(member: Member, other: Member): boolean {
    if (other.isSubmitted && isLaterJob(member, other)) return true;
    return member.isSubmitted && isLaterJob(other, member) ? false : this.hasJoinedLater(member, other);
  }

  hasJoinedLater({ run }: Member, other: Member): boolean {
    return (this.members.get(run)?.joinedWith ?? 0) > (this.members.get(other.run)?.joinedWith ?? Infinity);
  }

  heldBy(run: string): string[] {
    return [...this.holders].flatMap(([id, holder]) => (holder.run === run ? [id] : []));
  }

  apply(entry: ShareEntry, number: number, listener?: ShareListener): void {
    if (entry.joins) this.members.set(entry.run, { ...entry.joins, joinedWith: number, wroteLast: number });
    const writer = this.members.get(entry.run);
    if (!writer) return;
    writer.wroteLast = number;
    listener?.read(entry, writer);
    for (const { run, ended } of entry.dead ?? []) {
      const member = this.members.get(run);
      if (!member) continue;
      this.end(ended, member, listener);
      listener?.died(member);
      this.remove(member, listener);
    }
    this.end(entry.ended ?? [], writer, listener);
    this.free(entry.gave ?? [], listener);
    for (const [id, places] of Object.entries(entry.took ?? {})) {
      this.holders.set(id, { run: entry.run, places });
      listener?.taken(id, places, writer);
    }
    if (entry.leaves) this.remove(writer, listener);
  }

  private end(ends: SharedEnd[], by: Member, listener?: ShareListener): void {
    for (const end of ends) {
      if (this.holders.get(end.id)?.run !== by.run) continue;
      this.holders.delete(end.id);
      listener?.ended(end, by);
    }
  }

  private free(ids: string[], listener?: ShareListener): void {
    for (const id of ids) {
      this.holders.delete(id);
      listener?.freed(id);
    }
  }

  private remove({ run, file }: Member, listener?: ShareListener): void {
    this.members.delete(run);
    const earlier = this.formerJournals.filter((one) => one !== file);
    this.formerJournals = [...earlier, file].slice(-MOST_FORMER_JOURNALS);
    this.free(this.heldBy(run), listener);
  }
}
