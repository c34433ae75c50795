/** How Terraform and its provisioners reach the deploy's process. The provisioner loads this, so it imports nothing. */

/** It listens on loopback, where other users of the machine can connect too, and so asks for a password. */
export interface ProcessAddress {
  readonly port: number;
  readonly password: string;
}

/** For a provisioner: the stack's URL and the password, as JSON. firsthop's commands set the variable, and a synth for cdktf writes the file. */
export const ADDRESS_VARIABLE = "FIRSTHOP_DEPLOY_PROCESS";
export const ADDRESS_FILE = "deploy-process.json";

export const USER = "firsthop";

export const stackUrl = ({ port }: ProcessAddress, id: string) => `http://127.0.0.1:${port}/${id}`;

export const provisionerSettings = (address: ProcessAddress, id: string) =>
  JSON.stringify({ url: stackUrl(address, id), password: address.password });
