import { Argument, type Command } from "commander";
import type { SubjectOptions } from "../inspect/limits/subject.ts";
import { type OutputOptions, report } from "../terminal/report.ts";

export function register(program: Command): void {
  program
    .command("limits")
    .description("Show the limits in force, or show or reset what one client has used")
    .argument("<environment>")
    .addArgument(new Argument("[action]", "default: usage if a client is named").choices(["usage", "reset"]))
    .option("--ip <address>", "an address; IPv6 stands for its /64")
    .option("--email <email>", "an account, with its lockout and its known devices")
    .option("--username <name>", "the same, by username")
    .option("--phone <number>", "the same, by phone number")
    .option("--user <id>", "a signed-in user")
    .option("--key <id>", "an API key, as identify() names it; - reads it from stdin")
    .option("--json", "print JSON")
    .action(
      async (id: string, action: "usage" | "reset" | undefined, options: SubjectOptions & OutputOptions) => {
        const { openHost } = await import("../host/host.ts");
        const { readSubject } = await import("../inspect/limits/subject.ts");
        const { budgetsOf, limitsInForce } = await import("../inspect/limits/gather.ts");
        const { renderBudgets, renderLimits } = await import("../inspect/limits/render.ts");
        const subject = await readSubject(options, action);
        const host = await openHost(id);
        if (!subject) {
          const data = await limitsInForce(host);
          return report(options, { data, text: renderLimits(data), found: data.warnings.length > 0 });
        }
        const data = await budgetsOf(host, action ?? "usage", subject);
        report(options, { data, text: renderBudgets(data), found: data.warnings.length > 0 });
      },
    );
}
