import { Refusal } from '../base/errors.ts';

/** A refusal of a step that is sound, and that another allocation could hold. */
export class Misfit extends Refusal {}
