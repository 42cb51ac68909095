import { testReferenceCase } from './reference.ts';

testReferenceCase('20.11');
