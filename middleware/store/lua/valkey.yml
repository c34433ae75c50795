# The globals that Valkey gives a script, for the linter.
base: lua51
globals:
  KEYS: { any: true }
  ARGV: { any: true }
  redis.VALKEY_VERSION_NUM: { property: read-only }
  redis.call: { args: [{ type: "..." }] }
  redis.pcall: { args: [{ type: "..." }] }
  redis.sha1hex: { args: [{ type: string }] }
  cjson.decode: { args: [{ type: string }] }
  cjson.encode: { args: [{ type: any }] }
  cmsgpack.pack: { args: [{ type: any }] }
  cmsgpack.unpack: { args: [{ type: string }] }
  struct.pack: { args: [{ type: string }, { type: "..." }] }
  struct.unpack: { args: [{ type: string }, { type: "..." }] }
