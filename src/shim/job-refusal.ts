import { Refusal } from '../base/errors.ts';

/** Keeps every line of a job from being placed, and not only the one at hand. */
export class JobRefusal extends Refusal {}
