import { randomUUID } from "node:crypto";

export const PASSWORD = "correct horse battery staple";

let addresses = 0;

/** An address from the benchmarking range that no other test in this file has used. */
export function newAddress() {
  addresses++;
  return `198.18.${addresses >> 8}.${addresses & 255}`;
}

export const newEmail = () => `${randomUUID()}@example.com`;

/**
 * A client with a cookie jar, as the app sees it from behind the edge. A target is `{ origin, fetch }`.
 * Without a fixed `ip`, each request comes from a new address, which keeps per-address rules out of the way.
 */
export class Visitor {
  constructor(target, { ip, cookies } = {}) {
    this.target = target;
    this.ip = ip;
    this.cookies = new Map(cookies);
  }

  /** Someone holding the cookies that this visitor has now. */
  copy(target = this.target) {
    return new Visitor(target, { cookies: this.cookies });
  }

  headers(extra = {}) {
    const headers = new Headers({ "x-real-ip": this.ip ?? newAddress(), origin: this.target.origin });
    if (this.cookies.size) headers.set("cookie", [...this.cookies].map((pair) => pair.join("=")).join("; "));
    for (const [name, value] of Object.entries(extra)) {
      if (value === null) headers.delete(name);
      else headers.set(name, value);
    }
    return headers;
  }

  async send(path, init = {}) {
    const request = new Request(this.target.origin + path, {
      redirect: "manual",
      ...init,
      headers: this.headers(init.headers),
    });
    const response = await this.target.fetch(request);
    for (const cookie of response.headers.getSetCookie()) {
      const [, name, value] = /^([^=]+)=([^;]*)/.exec(cookie);
      if (value) this.cookies.set(name, value);
      else this.cookies.delete(name);
    }
    return response;
  }

  post(path, body = {}, headers = {}) {
    return this.send(path, {
      method: "POST",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json", ...headers },
    });
  }

  async signUp(email = newEmail()) {
    const response = await this.post("/api/auth/sign-up/email", { name: "Test", email, password: PASSWORD });
    if (!response.ok) throw new Error(`Sign-up answered ${response.status}: ${await response.text()}`);
    this.email = email;
    this.id = (await response.json()).user.id;
    return this;
  }

  signIn(email, password = PASSWORD) {
    return this.post("/api/auth/sign-in/email", { email, password });
  }

  signOut() {
    return this.post("/api/auth/sign-out");
  }

  /** The signed-in user, or null. */
  async user() {
    const response = await this.send("/api/auth/get-session");
    if (!response.ok) throw new Error(`get-session answered ${response.status}: ${await response.text()}`);
    return (await response.json())?.user ?? null;
  }
}

/** Sends `count` requests one after another, and returns their statuses. */
export async function statuses(count, send) {
  const seen = [];
  for (let index = 0; index < count; index++) {
    const response = await send(index);
    await response.arrayBuffer();
    seen.push(response.status);
  }
  return seen;
}

export const times = (count, value) => Array(count).fill(value);
