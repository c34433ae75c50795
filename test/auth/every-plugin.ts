import { apiKey } from "@better-auth/api-key";
import * as plugins from "better-auth/plugins";

/** Every plugin that Better Auth ships, with the options that add endpoints. Messages go to `send`. */
export function everyPlugin(send = async () => {}) {
  return [
    apiKey(),
    plugins.admin(),
    plugins.anonymous(),
    plugins.bearer(),
    plugins.captcha({ provider: "cloudflare-turnstile", secretKey: "unused", endpoints: ["/unused"] }),
    plugins.customSession(async (session) => session),
    plugins.deviceAuthorization(),
    plugins.emailOTP({ sendVerificationOTP: send }),
    plugins.genericOAuth({ config: [] }),
    plugins.haveIBeenPwned({ enabled: false }),
    plugins.jwt(),
    plugins.lastLoginMethod(),
    plugins.magicLink({ sendMagicLink: send }),
    plugins.multiSession(),
    plugins.oAuthProxy(),
    plugins.oauthPopup(),
    plugins.oneTap(),
    plugins.oneTimeToken(),
    plugins.openAPI(),
    plugins.organization({ teams: { enabled: true }, dynamicAccessControl: { enabled: true } }),
    plugins.phoneNumber({ sendOTP: send }),
    plugins.siwe({ domain: "127.0.0.1" }),
    plugins.twoFactor({ otpOptions: { sendOTP: send } }),
    plugins.username(),
  ];
}
