import { Argument, type Command } from "commander";
import { type OutputOptions, report } from "../terminal/report.ts";

const TARGETS =
  "app, edge, valkey, postgres, worker[-NAME], schedule[-NAME], accessory[-NAME], or a container's name";

const openHost = async (id: string) => (await import("../host/host.ts")).openHost(id);

export function register(program: Command): void {
  program
    .command("status <environment>")
    .description(
      "Show an environment's problems, containers, requests, stores, certificates, schedules and backups",
    )
    .action(async (id, options) => {
      const { observe } = await import("../inspect/status/gather.ts");
      const { judgeStatus } = await import("../inspect/status/judge.ts");
      const { renderStatus } = await import("../inspect/status/render.ts");
      const host = await (await import("../host/host.ts")).openHostQuietly(id);
      const status = judgeStatus(host.environment, await observe(host));
      report(options, {
        data: status,
        text: renderStatus(status, Date.now()),
        found: status.problems.length > 0,
      });
    });

  program
    .command("releases <environment>")
    .description(
      "List the last releases: when, which commit, which image, how each ended, and its restore point",
    )
    .action(async (id, options) => {
      const { listReleases, renderReleases } = await import("../inspect/releases.ts");
      const releases = await listReleases(await openHost(id), Date.now());
      report(options, {
        data: { environment: id, releases },
        text: renderReleases(id, releases, Date.now()),
      });
    });

  program
    .command("logs <environment>")
    .description("Show an environment's logs in order of time, with secrets masked")
    .argument("[role]", `${TARGETS}; default: all`)
    .option("-f, --follow", "keep going, across restarts and releases")
    .option("--since <duration>", "only the last 90s, 10m, 2h…")
    .option("-n, --tail <lines>", "for each container; default: 100, or all with --since")
    .option("--release <id>", 'only this release, even if its containers are gone; see "firsthop releases"')
    .option("--json", "print one JSON object per line")
    .action(async (id, role, options) =>
      (await import("../inspect/logs/run.ts")).showLogs(id, role, options),
    );

  program
    .command("exec <environment>")
    .description("Run a command in one of an environment's containers, and exit with its code")
    .argument("<role>", TARGETS)
    .argument("[command...]", "after --; default: valkey-cli, psql or a shell")
    .option("--json", "print the exit code and the output as JSON")
    .action(async (id, role, command, options) => {
      const { runInside } = await import("../inspect/exec.ts");
      process.exitCode = await runInside(await openHost(id), role, command, options);
    });

  program
    .command("run <environment> <schedule>")
    .description("Run a schedule now and show its output; exit with 2 if the run fails")
    .action(async (id, schedule, options) => {
      const { runSchedule } = await import("../schedules/run.ts");
      await runSchedule(await openHost(id), schedule, options);
    });

  program
    .command("limits <environment>")
    .description("Show the limits in force, who is being refused, or what one client has used")
    .addArgument(
      new Argument("[action]", "default: usage if a client is named").choices(["usage", "reset", "top"]),
    )
    .option("--ip <address>", "an address; IPv6 stands for its /64")
    .option("--email <email>", "an account, with its lockout and its known devices")
    .option("--username <name>", "the same, by username")
    .option("--phone <number>", "the same, by phone number")
    .option("--user <id>", "a signed-in user")
    .option("--org <id>", "an organization")
    .option("--key <id>", "an API key, as identify() names it; - reads it from stdin")
    .action(async (id: string, action: "usage" | "reset" | "top" | undefined, options) => {
      if (action === "top") {
        const { renderTop, topOf } = await import("../inspect/limits/top.ts");
        const data = await topOf(await openHost(id));
        return report(options, { data, text: renderTop(data), found: data.warnings.length > 0 });
      }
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
    });

  const banning =
    (order: "banOrder" | "unbanOrder") =>
    async (id: string, address: string, options: OutputOptions & { for: string }) => {
      const bans = await import("../inspect/limits/bans.ts");
      const given = bans[order](address, options);
      const data = await bans.giveOrder(await openHost(id), given);
      report(options, { data, text: bans.renderBanned(data), found: data.warnings.length > 0 });
    };

  program
    .command("ban <environment> <address>")
    .description("Answer 403 to an address or a range for a while, with no deploy")
    .option("--for <duration>", "how long: 30m, 1h, 7d…", "1h")
    .option("--reason <text>", "for whoever reads status")
    .action(banning("banOrder"));

  program
    .command("unban <environment> <address>")
    .description("End a ban early")
    .action(banning("unbanOrder"));
}
