import { testReferenceCase } from './reference.ts';

testReferenceCase('22.05');
