/** Every fault, with the default time-outs. Run it with `lab/test --project long faults`. */
import { afterAll, beforeAll, test } from "vitest";
import { FAULTS } from "../faults/faults.ts";
import { ExampleStack } from "../faults/stack.ts";
import { survive } from "../faults/trial.ts";

const stack = new ExampleStack("faults", 8720);
let person;

beforeAll(async () => {
  await stack.deploy();
  person = await stack.enter("sign-up", "faults@example.com");
});
afterAll(() => stack.remove());

test.for(Object.keys(FAULTS))("%s", (name) => survive(stack, person, name));
