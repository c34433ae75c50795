import { mkdirSync } from "node:fs";
import { expect, vi } from "vitest";
import { must, REPO } from "./run.ts";
import { freePort } from "./valkey.ts";

const [USER, PASSWORD] = ["deploy", "s3-secret-0123456789"];

export const S3_ENV = {
  AWS_ACCESS_KEY_ID: USER,
  AWS_SECRET_ACCESS_KEY: PASSWORD,
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_REGION: undefined,
  AWS_DEFAULT_REGION: undefined,
  AWS_PROFILE: undefined,
};

/** Installs in the network that the tests were started from. */
export async function s3Tools() {
  const folders = await must("nsenter", [
    `--net=${process.env.FIRSTHOP_HOME_NETWORK}`,
    `${REPO}/lab/s3-tools`,
  ]);
  const [server, terraform] = folders.split("\n");
  return { minio: `${server}/minio`, oldTerraform: `${terraform}/terraform` };
}

/** MinIO on loopback, with one bucket. `settings` point a backend at it, and at nothing of AWS's. */
export async function startS3(project, minio, bucket) {
  const address = `127.0.0.1:${await freePort()}`;
  mkdirSync(project.path(`s3/${bucket}`), { recursive: true });
  const { child, done } = project.start(
    minio,
    ["server", "--address", address, "--certs-dir=s3-certs", "s3"],
    {
      env: {
        MINIO_ROOT_USER: USER,
        MINIO_ROOT_PASSWORD: PASSWORD,
        MINIO_KMS_SECRET_KEY: `test:${btoa("k".repeat(32))}`,
        MINIO_BROWSER: "off",
        MINIO_UPDATE: "off",
        MINIO_CALLHOME_ENABLE: "off",
      },
    },
  );
  const isReady = async () => expect((await fetch(`http://${address}/minio/health/cluster`)).ok).toBe(true);
  await vi.waitFor(isReady, { timeout: 120_000, interval: 500 });
  return {
    settings: {
      endpoints: { s3: `http://${address}` },
      use_path_style: true,
      skip_metadata_api_check: true,
      skip_credentials_validation: true,
      skip_requesting_account_id: true,
    },
    stop() {
      child.kill();
      return done;
    },
  };
}
