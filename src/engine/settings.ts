/** The default bound on a wait for anything but costep's own steps. */
export const OUTSIDE_WAIT_SECONDS = 600;

/** How one run is to be carried out. Times are in seconds. */
export interface EngineSettings {
  /** Starts each claim's ID. */
  claimPrefix: string;
  grace: number;
  together?: boolean;
  failFast?: boolean;
  maxParallel?: number;
  /** The longest wait for anything. By default there is none behind costep's own steps. `Infinity` is no bound at all. */
  maxWait?: number;
  stagger?: number;
  /** The longest time from a launch to its first rank. 0 is no limit. */
  launchTimeout?: number;
  /** Workers hold their node's resources until they have left, as before Slurm 22.05. */
  waitsForWorkers?: boolean;
  /** Say again, at growing intervals, what a step waits for. */
  repeatsWaits?: boolean;
  /** Start without a look at the job's foreign steps, and look only once Slurm turns a step away. */
  trustsLedger?: boolean;
  /** Some steps of the request are not submitted, since they are done. */
  hasEarlierSuccess?: boolean;
  /** An exit with 0 is a success even just after a signal, as it is to srun. */
  trustsExits?: boolean;
  /** When the job reaches its time limit. */
  jobEndsAt?: number;
}
