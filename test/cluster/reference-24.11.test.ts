import { testReferenceCase } from './reference.ts';

testReferenceCase('24.11');
