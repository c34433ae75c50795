import { organization } from "better-auth/plugins";
import { expect, test } from "vitest";
import { sql } from "../support/postgres.ts";
import { startStores } from "./replica.ts";
import { statuses, Visitor } from "./visitor.ts";

const { replica, postgres } = await startStores();
const app = await replica({ plugins: [organization()], limits: { writeOrg: { limit: 4, window: "1h" } } });

test("only those who are members now spend their organization's limit", async () => {
  const [owner, member] = [await new Visitor(app).signUp(), await new Visitor(app).signUp()];
  const { id } = await (
    await owner.post("/api/auth/organization/create", { name: "Acme", slug: "acme" })
  ).json();
  const activate = () => member.post("/api/auth/organization/set-active", { organizationId: id });
  const orgOf = async (visitor) => (await (await visitor.send("/whoami")).json()).org;
  expect((await activate()).status).toBe(403);
  expect([await orgOf(owner), await orgOf(member)]).toEqual([id, undefined]);

  const userId = (await member.user()).id;
  await app.auth.api.addMember({ body: { userId, organizationId: id, role: "member" } });
  await activate();
  expect(await statuses(3, () => owner.post("/things"))).toEqual([200, 200, 200]);
  expect(await statuses(2, () => member.post("/things"))).toEqual([200, 429]);

  await sql(postgres.url, `delete from member where "userId" = '${userId}'`);
  expect([await orgOf(member), (await member.post("/things")).status]).toEqual([undefined, 200]);
});
