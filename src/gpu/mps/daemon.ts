/** One GPU's daemon, as its node tells of it. */
export interface DaemonState {
  /** Why it cannot be had, or asked. */
  obstacle?: string;
  /** The folder at which it answers. Absent while none does. */
  pipe?: string;
  folder?: string;
  /** The ranks that have ended, of which it is not yet known whether that did harm. */
  unjudged: string[];
  servers: string[];
  /** A server has met a fatal fault, and takes no client until the old ones have left. */
  isFaulted: boolean;
  /** How many such faults its log has, and what the runs that use it have noted. */
  loggedFaults: number;
  notes: string[];
}

/** Why the clients of some moment are not believed. Its text is a line of the daemon's `faults` file. */
export type Upset =
  | { kind: 'fault' | 'daemon-died' | 'killed' | 'unreachable' }
  /** That step's processes ended with GPU work under way. */
  | { kind: 'death'; step: string };

/** An attempt that runs under a daemon. */
export interface DaemonMember {
  readonly upset?: Upset;
  disbelieve(upset: Upset): void;
}

/** One GPU's daemon, as this run knows it. It tells its members when they can no longer be believed. */
export class Daemon {
  readonly members = new Set<DaemonMember>();
  state?: DaemonState;
  /** Present while it is being made ready. */
  readying?: Promise<void>;
  isGivenUp = false;
  /** The claims whose ends have been judged since the last check. */
  readonly judged: string[] = [];
  /** What the other runs that use it have yet to be told. */
  private unsent: Upset[] = [];
  /** How many of those are on their way. */
  private sending = 0;

  constructor(
    readonly host: string,
    readonly uuid: string,
    /** How a rank's variable spells its GPU. */
    readonly entry: string,
  ) {}

  get hasUpsetMembers(): boolean {
    return [...this.members].some(({ upset }) => upset);
  }

  /** A new client would find it working, and no trace of an earlier upset. */
  get isReady(): boolean {
    const isSettled = this.unsent.length + this.sending === 0 && !this.hasUpsetMembers;
    return isSettled && this.state?.pipe !== undefined && !this.state.isFaulted;
  }

  /** Its members are not believed from now on, nor, after the next check, those of other runs. */
  report(upset: Upset): void {
    this.unsent.push(upset);
    for (const member of this.members) member.disbelieve(upset);
  }

  /** The notes for a check, whose answer must go to `update`. */
  takeNotes(): string[] {
    this.sending += this.unsent.length;
    return this.unsent
      .splice(0)
      .map((upset) => ('step' in upset ? `death ${encodeURIComponent(upset.step)}` : upset.kind));
  }

  update(state: DaemonState, notesSent: number): void {
    const before = this.state;
    this.state = state;
    this.sending -= notesSent;
    const believed = [...this.members].filter(({ upset }) => !upset);
    if (!before || believed.length === 0) return;
    const news = state.obstacle ? { kind: 'unreachable' as const } : newsIn(state, before);
    const trouble = news ? undefined : troubleIn(state, before);
    if (trouble) this.report(trouble);
    if (news) for (const member of believed) member.disbelieve(news);
  }
}

/** What every run that uses the daemon can see for itself, however late it looks. */
function newsIn(state: DaemonState, before: DaemonState): Upset | undefined {
  if (state.loggedFaults > before.loggedFaults) return { kind: 'fault' };
  const [kind, step] = state.notes[before.notes.length]?.split(' ') ?? [];
  if (kind === 'death') return { kind, step: decodeURIComponent(step ?? '') };
  return kind ? ({ kind } as Upset) : undefined;
}

/** What may have passed by the time that another run looks. */
function troubleIn(state: DaemonState, before: DaemonState): Upset | undefined {
  if (state.isFaulted) return { kind: 'fault' };
  const hasLostServer = before.servers.some((pid) => !state.servers.includes(pid));
  return state.pipe !== before.pipe || hasLostServer ? { kind: 'daemon-died' } : undefined;
}
